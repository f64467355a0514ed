// Asks CUDA for its part of a snapshot.
#pragma once

#include "harness/model/snapshot.hpp"

namespace gpuvet {

/// Loads and initialises CUDA under the environment's own mask, and lists its devices. Makes no context.
CudaView read_cuda_view();

}  // namespace gpuvet
