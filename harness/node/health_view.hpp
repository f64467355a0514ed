#pragma once

#include "harness/driver/nvml_api.hpp"
#include "harness/node/inventory.hpp"

namespace gpuvet {

/// The error counters are read for the active ones of `links`.
Health read_health(const NvmlApi& nvml, nvmlDevice_t handle, const std::vector<NvLink>& links);

/// One of NVML's field values. `scope` is a link's number, for a field that has one.
Reading read_field(const NvmlApi& nvml, nvmlDevice_t handle, unsigned field, unsigned scope = 0);

}  // namespace gpuvet
