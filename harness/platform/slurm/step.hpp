// The srun step in which this process runs.
#pragma once
#include "harness/base/rendezvous.hpp"

namespace gpuvet {

/// The rendezvous of this step, under `parent`. Throws UsageError unless the step has one task on each of
/// several nodes.
Rendezvous rendezvous_of_step(const fs::path& parent);

}  // namespace gpuvet
