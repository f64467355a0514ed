// Joins a run that may return a node to service with the record of that node's health check.
//
// A drain reason does not tell all that the record knows: someone else's reason may stand, and it lists no
// parts. So the run does not pass while a part is still gone, or if it left out the check of an open fault.
// Its pass under load closes the faults that only show under load, which no health check can do.
//
// The texts that the record quotes go into the report. `accept` answers for them as for the drain reason.
#pragma once

#include <functional>

#include "harness/base/process/signals.hpp"
#include "harness/hooks/hook_state.hpp"
#include "harness/model/report.hpp"
#include "harness/run/options.hpp"

namespace gpuvet {

/// Adds to the report of a run that has passed, and gives the faults that it closes for the health check.
std::vector<Fault> judge_by_hook_state(Report& report, const HookState& state, const Snapshot& node,
                                       std::vector<Waiver> waivers, const std::string& today);

class RetestOnNode {
 public:
  /// Reads the record before the run. Without one, finish() does nothing. `warn` is told of any trouble.
  RetestOnNode(std::string state_folder, bool is_simulated, std::function<void(const std::string&)> warn);

  void finish(Report& report, const RunOptions& options, Interruption& interruption) const;

 private:
  std::string state_folder_;
  bool is_simulated_;
  std::function<void(const std::string&)> warn_;
  HookState state_;
};

}  // namespace gpuvet
