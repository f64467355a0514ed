// The two kinds of process in a job: the leader and a rank.
#pragma once

#include "harness/base/process/parent_link.hpp"

namespace gpuvet {

/// Starts the ranks, passes NCCL's id between them and their reports upwards, and forwards a stop signal.
int lead_job(ParentLink& parent);

int run_rank(ParentLink& leader);

}  // namespace gpuvet
