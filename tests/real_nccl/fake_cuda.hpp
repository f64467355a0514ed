// A CUDA runtime and driver that are just enough for the host code of a real NCCL. No kernel runs on them.
#pragma once

#include <link.h>

namespace gpuvet::test {

/// The fake of a runtime or driver function, or null.
void* fake_cuda_function(const char* name);
/// For a function without a fake: gives CUDA's "not supported".
int refuse_cuda_call();
/// Takes the current context's GPU for NCCL's device.
void adopt_current_device();

/// NCCL has the CUDA runtime linked in, and that refuses the simulated driver. This overwrites the start of
/// each of its functions with a jump to the fake. It needs x86-64, and a library that has its symbol table.
void redirect_cuda_runtime(const link_map& library);

}  // namespace gpuvet::test
