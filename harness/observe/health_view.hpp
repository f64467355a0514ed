// Asks NVML about the health of one GPU.
#pragma once

#include "harness/model/gpu.hpp"
#include "harness/model/load.hpp"
#include "harness/model/snapshot.hpp"
#include "harness/platform/nvidia/nvml_api.hpp"

namespace gpuvet {

Health read_health(const NvmlApi& nvml, nvmlDevice_t handle);
void read_link_errors(const NvmlApi& nvml, nvmlDevice_t handle, NvLink& link);

/// For asking about one GPU again and again. Throws if NVML does not know it.
class HealthProbe {
 public:
  explicit HealthProbe(const Gpu& gpu);

  [[nodiscard]] LoadSample sample() const;

 private:
  NvmlApi nvml_;
  nvmlDevice_t handle_{};
};

/// One of NVML's field values. `scope` is a link's number, for a field that has one.
Reading read_field(const NvmlApi& nvml, nvmlDevice_t handle, unsigned field, unsigned scope = 0);

}  // namespace gpuvet
