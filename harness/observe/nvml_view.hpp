// Asks NVML for its part of a snapshot.
#pragma once

#include "harness/model/snapshot.hpp"
#include "harness/platform/nvidia/nvml_api.hpp"

namespace gpuvet {

/// Loads NVML and reads everything that it lists. NVML ignores CUDA_VISIBLE_DEVICES.
NvmlView read_nvml_view();

/// For a GPU's or a MIG instance's UUID. NVML must have been initialised.
Usage read_usage(const NvmlApi& nvml, const std::string& gpu_id);

}  // namespace gpuvet
