#pragma once

#include "harness/base/process/proc.hpp"
#include "harness/model/host_paths.hpp"
#include "harness/model/snapshot.hpp"

namespace gpuvet {

/// Which of these processes hold one of these GPUs. Files are matched by identity, since a container may know
/// them by other names.
Occupants find_holders(const std::vector<Process>& processes, const HostPaths& paths,
                       const std::vector<int>& minors);

/// The same for every other process on the node, with the jobs that they came from.
Occupants find_occupants(const HostPaths& paths, const std::vector<int>& minors);

/// A daemon or monitor that holds GPUs by right.
bool is_service(const Holder& holder);

/// Whether this holder is a CUDA process from a Slurm job that has ended. `our_job` is known to be running.
bool is_leftover(const Holder& holder, const Occupants& occupants, const std::string& our_job);

/// "python (PID 4242)".
std::string describe(const Holder& holder);

}  // namespace gpuvet
