// Someone else's process on a simulated node: `tenant compute|watch NAME`. It prints "ready" and stays.
#include <cuda.h>
#include <nvml.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cstdio>
#include <string_view>

namespace {

bool take_a_gpu() {
  CUcontext context = nullptr;
  CUdeviceptr memory = 0;
  std::size_t free = 0;
  std::size_t total = 0;
  return cuInit(0) == CUDA_SUCCESS && cuDevicePrimaryCtxRetain(&context, 0) == CUDA_SUCCESS &&
         cuCtxSetCurrent(context) == CUDA_SUCCESS && cuMemGetInfo(&free, &total) == CUDA_SUCCESS &&
         cuMemAlloc(&memory, free / 2) == CUDA_SUCCESS;
}

}  // namespace

int main(int count, char** words) {
  if (count != 3) return 2;
  prctl(PR_SET_NAME, words[2]);
  if (!(std::string_view{words[1]} == "compute" ? take_a_gpu() : nvmlInit_v2() == NVML_SUCCESS)) return 1;
  std::fputs("ready\n", stderr);
  for (;;) pause();
}
