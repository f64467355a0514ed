// The CUDA contexts that a worker keeps between checks.
#pragma once

#include <map>

#include "harness/base/ranges.hpp"
#include "harness/model/gpu.hpp"
#include "harness/platform/nvidia/device.hpp"

namespace gpuvet {

/// A process's contexts. Making one takes longer than most checks do, so each lasts as long as this object.
class Contexts {
 public:
  /// The first call settles which GPUs the process can ever see: `visible`, which must include `gpu`.
  const Device& open(const Gpu& gpu, const std::vector<Gpu>& visible) {
    if (!cuda_) cuda_.emplace(start_cuda(mapped(visible, &Gpu::id)));
    return devices_.try_emplace(gpu.id(), *cuda_, gpu.id()).first->second;
  }

 private:
  std::optional<CudaApi> cuda_;
  std::map<std::string, Device> devices_;
};

}  // namespace gpuvet
