// How much a job does. The ranks must agree on that, so it follows from the smallest GPU.
#pragma once

#include "harness/model/job.hpp"
#include "harness/model/snapshot.hpp"

namespace gpuvet {

/// Only the GPUs and the sizes are set.
JobSpec job_over(const std::vector<Gpu>& gpus, const Snapshot& host);

/// Each collective at five sizes. The largest are left out where they would take too much of the memory, or
/// too long over PCIe.
std::vector<Trial> trials_over(const std::vector<Gpu>& gpus, const Snapshot& host);

}  // namespace gpuvet
