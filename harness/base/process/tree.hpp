// Ending processes that we started, with all that they started.
#pragma once

#include <sys/types.h>

#include <set>
#include <vector>

#include "harness/base/process/proc.hpp"

namespace gpuvet {

/// Makes orphaned descendants children of this process, so that none can leave its tree.
void adopt_orphans();

/// The shared memory segments in `shm_folder` that NCCL or CUDA made for these processes.
std::set<fs::path> gpu_shared_memory(const std::vector<Process>& processes, const fs::path& shm_folder);

/// Kills and reaps every descendant of `root`, and `root` too unless it is this process, then removes their
/// GPU shared memory. The wait is bounded, since a wedged driver can make a process unkillable. A child of
/// this process that is `root` is left for its owner to reap.
void end_process_tree(pid_t root, const fs::path& shm_folder);

}  // namespace gpuvet
