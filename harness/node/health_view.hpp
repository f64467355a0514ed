#pragma once

#include "harness/driver/nvml_api.hpp"
#include "harness/model/gpu.hpp"
#include "harness/model/snapshot.hpp"

namespace gpuvet {

/// The error counters are read for the active ones of `links`.
Health read_health(const NvmlApi& nvml, nvmlDevice_t handle, const std::vector<NvLink>& links);

/// A GPU at one moment under load.
struct Vitals {
  Reading clock_reasons;
  Reading megahertz;
  Reading milliwatts;
  Reading celsius;
};

/// For asking about one GPU again and again. Throws if NVML does not know it.
class HealthProbe {
 public:
  explicit HealthProbe(const Gpu& gpu);

  [[nodiscard]] Health health(const std::vector<NvLink>& links = {}) const {
    return read_health(nvml_, handle_, links);
  }
  [[nodiscard]] Vitals vitals() const;

 private:
  NvmlApi nvml_;
  nvmlDevice_t handle_{};
};

/// One of NVML's field values. `scope` is a link's number, for a field that has one.
Reading read_field(const NvmlApi& nvml, nvmlDevice_t handle, unsigned field, unsigned scope = 0);

}  // namespace gpuvet
