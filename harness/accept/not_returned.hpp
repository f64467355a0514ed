// Names the nodes that `retest` or --release-passed was to return, and that are still out of service.
#pragma once

#include "harness/accept/acceptance_plan.hpp"
#include "harness/platform/slurm/node_control.hpp"

namespace gpuvet {

/// Sentences. A node that failed or was inconclusive needs none. Throws SlurmError.
std::vector<std::string> why_not_returned(const std::vector<NodeResult>& results,
                                          const AcceptOptions& options, NodeControl& nodes,
                                          ReservationControl& reservations);

}  // namespace gpuvet
