// Which processes hold a GPU by right, and which are left over from a job.
#pragma once
#include <string>
#include "harness/model/snapshot.hpp"

namespace gpuvet {

/// A daemon or monitor that holds GPUs by right.
bool is_service(const GpuProcess& holder);

/// Whether this holder is a CUDA process from a Slurm job that has ended. `our_job` is known to be running.
bool is_leftover(const GpuProcess& holder, const GpuProcesses& gpu_processes, const std::string& our_job);

}  // namespace gpuvet
