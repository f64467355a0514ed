// Tests many nodes through Slurm.
//
// A run first makes the nodes ready, then tests each, then burns them in if asked, then tests their pairs,
// and last puts Slurm in order. What must hold, wherever it is stopped or killed:
//  - A result is in the node's record, or its job is in the journal for the next command to read.
//  - The fleet's report shows every open fault.
//  - A node that was resumed for a test is drained again unless it has passed, before its reservation goes.
#pragma once

#include "harness/accept/acceptance_plan.hpp"
#include "harness/platform/slurm/node_control.hpp"

namespace gpuvet {

struct AcceptanceNews {
  /// A line that is worth keeping.
  std::function<void(const std::string&)> tell;
  /// How far the run has come.
  std::function<void(const std::string&)> progress;
};

struct Accepted {
  Fleet fleet;
  /// What went wrong besides any node's verdict, such as a drain that could not be restored.
  std::vector<std::string> troubles;
  /// A node's verdict, its findings or its state in Slurm has changed.
  bool has_news = false;
};

/// Carries the plan out, or carries on with an earlier run in the same folder, and writes the fleet's
/// reports. On a signal or an error it still cancels its jobs, restores drains and reports what it has.
Accepted accept(const AcceptancePlan& plan, Journal& journal, NodeControl& nodes,
                ReservationControl& reservations, Interruption& interruption, const AcceptanceNews& news);

}  // namespace gpuvet
