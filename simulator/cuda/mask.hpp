#pragma once

#include <cuda.h>

#include <vector>

#include "simulator/node/state.hpp"

namespace gpuvet::simulator {

/// A whole GPU has instance -1.
struct DeviceId {
  int position = 0;
  int instance = -1;

  bool operator==(const DeviceId&) const = default;
};

/// Fills `devices` as cuInit does, from CUDA_VISIBLE_DEVICES and CUDA_DEVICE_ORDER.
CUresult enumerate_devices(const State& state, std::vector<DeviceId>& devices);

}  // namespace gpuvet::simulator
