// Reads the kernel's part of a snapshot from sysfs, /proc and /dev.
#pragma once

#include "harness/model/host_paths.hpp"
#include "harness/model/snapshot.hpp"

namespace gpuvet {

KernelView read_kernel_view(const HostPaths& paths);

DeviceFiles try_device_files(const HostPaths& paths, const std::vector<int>& minors);

}  // namespace gpuvet
