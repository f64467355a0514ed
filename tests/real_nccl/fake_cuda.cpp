// The variables GPUVET_TEST_NVLS and GPUVET_TEST_FAIL=FUNCTION:CODE choose what CUDA offers and refuses.
#include "tests/real_nccl/fake_cuda.hpp"

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <fcntl.h>
#include <strings.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string>

#include "tests/real_nccl/fake_memory.hpp"

namespace gpuvet::test {
namespace {

using Handle = unsigned long long;
using std::size_t;

constexpr int not_supported = 801;
constexpr size_t granularity = size_t{2} << 20U;

FakeMemory memory;
int own_device = 0;
thread_local int chosen_device = -1;

struct IpcHandle {
  int pid;
  int descriptor;
  size_t size;
  std::array<char, 48> unused;
};

template <typename Target, typename Value>
int give(Target* target, Value value) {
  if (target != nullptr) *target = static_cast<Target>(value);
  return 0;
}

int planned_error(std::string_view function) {
  const char* plan = std::getenv("GPUVET_TEST_FAIL");
  if (plan == nullptr || !std::string_view{plan}.starts_with(std::string{function} + ":")) return 0;
  return std::stoi(plan + function.size() + 1);
}

int current_device(int* device) { return give(device, chosen_device < 0 ? own_device : chosen_device); }

int attribute(int* value, CUdevice_attribute which, int device) {
  int major = 0;
  cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  switch (which) {
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return give(value, major >= 9 ? 232448 : 166912);
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
      return give(value, 1);
    case CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED:
      return give(value, std::getenv("GPUVET_TEST_NVLS") != nullptr);
    default:
      return cuDeviceGetAttribute(value, which, device) == CUDA_SUCCESS ? 0 : give(value, 0);
  }
}

int properties(cudaDeviceProp* all, int device) {
  *all = {};
  cuDeviceGetName(all->name, sizeof all->name, device);
  cuDeviceGetUuid_v2(&all->uuid, device);
  all->totalGlobalMem = size_t{80} << 30U;
  attribute(&all->major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  attribute(&all->minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  return attribute(&all->multiProcessorCount, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
}

int device_by_address(int* device, const char* wanted) {
  std::array<char, 32> address{};
  for (*device = 0; cuDeviceGetPCIBusId(address.data(), address.size(), *device) == CUDA_SUCCESS; ++*device) {
    if (strcasecmp(address.data(), wanted) == 0) return 0;
  }
  return CUDA_ERROR_INVALID_DEVICE;
}

const char* error_text(int code) {
  static const std::map<int, const char*> texts{
      {1, "invalid argument"},
      {2, "out of memory"},
      {209, "no kernel image is available for execution on the device"},
      {217, "peer access is not supported between these two devices"},
      {802, "system not yet initialized"}};
  return texts.contains(code) ? texts.at(code) : "operation not supported";
}

/// Fresh memory is zero already, and touching all of it would take gigabytes.
int fill(char* address, int value, size_t size) {
  if (value != 0 || size < granularity / 4) std::memset(address, value, size);
  return 0;
}

int copy(char* target, const char* source, size_t size) {
  std::memmove(target, source, size);
  return 0;
}

int allocate(char** address, size_t size) { return memory.allocate(address, size); }
int release(char* address) { return memory.release(address, false); }
int succeed() { return 0; }
int not_capturing(void* /*stream*/, int* status) { return give(status, 0); }

int new_handle(void** handle) {
  static std::array<char, 1U << 16U> handles;
  static std::atomic<size_t> made;
  return give(handle, &handles.at(made++ % handles.size()));
}

int reserve_addresses(char** address, size_t size, size_t alignment) {
  alignment = std::max(alignment, granularity);
  size_t room = size + alignment;
  void* start = mmap(nullptr, room, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return give(address, std::align(alignment, size, start, room));
}

int address_range(char** start, size_t* size, char* address) {
  const auto range = memory.range_of(address);
  if (range.start == nullptr)
    return cuMemGetAddressRange(reinterpret_cast<CUdeviceptr*>(start), size,
                                reinterpret_cast<CUdeviceptr>(address));
  return give(start, range.start) + give(size, range.size);
}

int entry_point(const char* name, void** function, int* status) {
  void* fake = fake_cuda_function(name);
  return give(status, 0) + give(function, fake != nullptr ? fake : reinterpret_cast<void*>(refuse_cuda_call));
}

using Fakes = std::map<std::string, void*, std::less<>>;

template <typename Function>
void* fake(Function function) {
  return reinterpret_cast<void*>(+function);
}

void add_all(Fakes& fakes, std::initializer_list<const char*> names, void* function) {
  for (const char* name : names) fakes[name] = function;
}

Fakes runtime_fakes() {
  Fakes fakes{
      {"cudaGetDevice", fake(current_device)},
      {"cudaSetDevice", fake([](int device) { return give(&chosen_device, device); })},
      {"cudaGetDeviceCount", fake(cuDeviceGetCount)},
      {"cudaDriverGetVersion", fake(cuDriverGetVersion)},
      {"cudaRuntimeGetVersion", fake([](int* version) { return give(version, CUDA_VERSION); })},
      {"cudaDeviceGetPCIBusId", fake(cuDeviceGetPCIBusId)},
      {"cudaDeviceGetByPCIBusId", fake(device_by_address)},
      {"cudaDeviceGetAttribute", fake(attribute)},
      {"cudaDeviceCanAccessPeer", fake(cuDeviceCanAccessPeer)},
      {"cudaGetDeviceProperties_v2", fake(properties)},
      {"cudaGetDriverEntryPoint", fake([](const char* name, void** function, Handle, int* status) {
         return entry_point(name, function, status);
       })},
      {"cudaGetDriverEntryPointByVersion",
       fake([](const char* name, void** function, unsigned, Handle, int* status) {
         return entry_point(name, function, status);
       })},
      {"cudaGetErrorString", fake(error_text)},
      {"cudaHostAlloc", fake(allocate)},
      {"cudaHostGetDevicePointer",
       fake([](char** on_device, char* on_host) { return give(on_device, on_host); })},
      {"cudaIpcGetMemHandle", fake([](IpcHandle* handle, char* address) {
         const auto range = memory.range_of(address);
         return give(handle, IpcHandle{getpid(), range.descriptor, range.size});
       })},
      {"cudaIpcOpenMemHandle", fake([](char** address, IpcHandle handle) {
         const auto path = "/proc/" + std::to_string(handle.pid) + "/fd/" + std::to_string(handle.descriptor);
         *address = nullptr;
         return memory.map(address, handle.size, open(path.c_str(), O_RDWR | O_CLOEXEC));
       })},
      {"cudaStreamGetId",
       fake([](void* stream, Handle* id) { return give(id, reinterpret_cast<Handle>(stream)); })},
      // Only the members that every CUDA 12 has are cleared.
      {"cudaFuncGetAttributes", fake([](char* attributes) {
         return fill(attributes, 0, 56) + planned_error("cudaFuncGetAttributes");
       })},
      {"cudaGetFuncBySymbol", fake([](void** function, void* symbol) { return give(function, symbol); })},
      {"cudaLaunchHostFunc", fake([](void*, void (*function)(void*), void* argument) {
         function(argument);
         return 0;
       })}};
  add_all(fakes, {"cudaMalloc", "cudaMallocFromPoolAsync"}, fake(allocate));
  add_all(fakes, {"cudaFree", "cudaFreeAsync", "cudaFreeHost", "cudaIpcCloseMemHandle"}, fake(release));
  add_all(fakes, {"cudaMemset", "cudaMemsetAsync"}, fake(fill));
  add_all(fakes, {"cudaMemcpy", "cudaMemcpyAsync"}, fake(copy));
  add_all(fakes,
          {"cudaStreamCreateWithFlags", "cudaEventCreate", "cudaEventCreateWithFlags", "cudaMemPoolCreate"},
          fake(new_handle));
  add_all(fakes,
          {"cudaStreamIsCapturing", "cudaStreamGetCaptureInfo", "cudaStreamGetCaptureInfo_v2",
           "cudaStreamGetCaptureInfo_v3"},
          fake(not_capturing));
  add_all(
      fakes,
      {"cudaLaunchKernel", "cudaLaunchKernelExC", "cudaFuncSetAttribute", "cudaGetLastError",
       "cudaThreadExchangeStreamCaptureMode", "cudaDeviceSetLimit", "cudaStreamSynchronize",
       "cudaStreamDestroy", "cudaStreamWaitEvent", "cudaEventRecord", "cudaEventQuery",
       "cudaEventSynchronize", "cudaEventDestroy", "cudaDeviceSynchronize", "cudaHostRegister",
       "cudaHostUnregister", "cudaMemPoolSetAttribute", "cudaMemPoolDestroy", "cudaDeviceEnablePeerAccess"},
      fake(succeed));
  return fakes;
}

/// A handle of memory is its descriptor. None is closed, since a process is one short job.
Fakes driver_fakes() {
  Fakes fakes{{"cuDeviceGet", fake(cuDeviceGet)},
              {"cuDeviceGetCount", fake(cuDeviceGetCount)},
              {"cuDeviceGetUuid", fake(cuDeviceGetUuid_v2)},
              {"cuDeviceGetAttribute", fake(attribute)},
              {"cuCtxGetDevice", fake(current_device)},
              {"cuMemCreate", fake([](Handle* handle, size_t size) {
                 return give(handle, FakeMemory::create(size)) + planned_error("cuMemCreate");
               })},
              {"cuMemAddressReserve", fake(reserve_addresses)},
              {"cuMemAddressFree", fake(munmap)},
              {"cuMemMap", fake([](char* address, size_t size, size_t offset, Handle handle) {
                 return memory.map(&address, size, dup(static_cast<int>(handle)), offset);
               })},
              {"cuMemUnmap", fake([](char* address) { return memory.release(address, true); })},
              {"cuMemRetainAllocationHandle", fake([](Handle* handle, char* address) {
                 const int descriptor = memory.range_of(address).descriptor;
                 return descriptor < 0 ? 1 : give(handle, descriptor);
               })},
              {"cuMemGetAddressRange", fake(address_range)},
              {"cuMemExportToShareableHandle", fake([](int* descriptor, Handle handle) {
                 return give(descriptor, dup(static_cast<int>(handle)));
               })},
              {"cuMemImportFromShareableHandle", fake([](Handle* handle, std::intptr_t descriptor) {
                 return give(handle, dup(static_cast<int>(descriptor))) +
                        planned_error("cuMemImportFromShareableHandle");
               })},
              {"cuMulticastCreate", fake([](Handle* handle, const CUmulticastObjectProp* wanted) {
                 return give(handle, FakeMemory::create(wanted->size)) + planned_error("cuMulticastCreate");
               })}};
  add_all(fakes, {"cuGetErrorString", "cuGetErrorName"},
          fake([](int code, const char** text) { return give(text, error_text(code)); }));
  add_all(fakes, {"cuCtxGetCurrent", "cuDevicePrimaryCtxRetain"},
          fake([](void** context) { return give(context, &own_device); }));
  add_all(fakes, {"cuMemGetAllocationGranularity", "cuMulticastGetGranularity"},
          fake([](size_t* size) { return give(size, granularity); }));
  add_all(fakes, {"cuMulticastBindMem", "cuMulticastBindAddr"},
          fake([] { return planned_error("cuMulticastBind"); }));
  add_all(fakes,
          {"cuMemRelease", "cuMulticastAddDevice", "cuMulticastUnbind", "cuMemSetAccess", "cuInit",
           "cuCtxSetCurrent", "cuDevicePrimaryCtxRelease", "cuLaunchKernel", "cuLaunchKernelEx"},
          fake(succeed));
  return fakes;
}

}  // namespace

void* fake_cuda_function(const char* name) {
  static const Fakes all = [] {
    auto fakes = runtime_fakes();
    fakes.merge(driver_fakes());
    return fakes;
  }();
  const auto found = all.find(name);
  return found == all.end() ? nullptr : found->second;
}

int refuse_cuda_call() { return not_supported; }

void adopt_current_device() { cuCtxGetDevice(&own_device); }

}  // namespace gpuvet::test
