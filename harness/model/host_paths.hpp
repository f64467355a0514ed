// The paths at which the kernel shows its GPUs.
#pragma once

#include <string>

#include "harness/base/files.hpp"
#include "harness/base/wire.hpp"

namespace gpuvet {

/// Where the kernel shows its GPUs. Nothing else in gpuvet spells these paths.
struct HostPaths {
  std::string root = "/";

  [[nodiscard]] fs::path control_file() const { return fs::path{root} / "dev/nvidiactl"; }
  [[nodiscard]] fs::path uvm_file() const { return fs::path{root} / "dev/nvidia-uvm"; }
  [[nodiscard]] fs::path gpu_file(int minor) const {
    return fs::path{root} / ("dev/nvidia" + std::to_string(minor));
  }
  [[nodiscard]] fs::path shared_memory() const { return fs::path{root} / "dev/shm"; }
  [[nodiscard]] fs::path driver() const { return fs::path{root} / "proc/driver/nvidia"; }
  [[nodiscard]] fs::path uptime() const { return fs::path{root} / "proc/uptime"; }
  [[nodiscard]] fs::path pci_devices() const { return fs::path{root} / "sys/bus/pci/devices"; }
};
GPUVET_WIRE(HostPaths, root)

}  // namespace gpuvet
