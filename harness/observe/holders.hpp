// Finds the processes that hold a GPU's device file.
#pragma once

#include "harness/base/process/proc.hpp"
#include "harness/model/host_paths.hpp"
#include "harness/model/snapshot.hpp"

namespace gpuvet {

/// Which of these processes hold one of these GPUs. Files are matched by identity, since a container may know
/// them by other names.
GpuProcesses find_holders(const std::vector<Process>& processes, const HostPaths& paths,
                          const std::vector<int>& minors);

/// The same for every other process on the node, with the jobs that they came from.
GpuProcesses find_gpu_processes(const HostPaths& paths, const std::vector<int>& minors);

}  // namespace gpuvet
