// Turns Slurm's indices into GPUs. An index is a place in slurmd's own list: in general neither a minor
// number, nor a place on the bus, nor CUDA's ordinal.
#pragma once

#include "harness/model/snapshot.hpp"

namespace gpuvet {

/// The step's GPUs, or else the job's.
std::optional<std::vector<int>> granted_indices(const Grant& grant);

/// Why Slurm has no say about this node's GPUs, if that is so.
std::optional<std::string> why_not_allocated(const Snapshot& inventory);

/// What NVML lists and whose device file we may open, whatever the mask hides.
std::vector<Gpu> reachable_gpus(const Snapshot& inventory);

/// Whether this process can reach more GPUs than its whole job was given.
bool is_unconstrained(const Snapshot& inventory);

/// Whether only a look at CUDA under Slurm's own mask can tell which GPUs the job was given.
bool needs_slurms_mask(const Snapshot& inventory);

/// The GPUs of this job or step, or nothing where that cannot be told.
std::optional<std::vector<Gpu>> allocated_gpus(const Snapshot& inventory);

/// The same for a prolog or an epilog, which run outside the job's cgroup.
std::optional<std::vector<Gpu>> gpus_of_hooks_job(const Snapshot& inventory);

}  // namespace gpuvet
