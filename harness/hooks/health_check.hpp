// Slurm's HealthCheckProgram: looks at the node, remembers it, and may drain or resume it.
//
// A call recalls the record, learns what became of the node in Slurm, looks, and settles with Slurm. Any of
// these may fail. The call then goes on with the rest, and is no pass. So it can always drain, but it resumes
// only with its record, its rules and Slurm's answer.
#pragma once

#include <functional>

#include "harness/hooks/passive_look.hpp"
#include "harness/platform/slurm/node_control.hpp"

namespace gpuvet {

struct HealthOptions {
  /// How long a fault must last.
  double seconds_to_wait = 0;
  /// May be empty.
  std::string state_folder;
  bool drains = false;
  bool resumes = false;
  double max_drained_percent = 10;
  bool is_simulated = false;
  /// Why the site file could not be used, if so. The hardware is still checked.
  std::string trouble_with_rules;
};

struct HealthOutcome {
  /// With every open fault of the node, also those that an earlier call found.
  HookVerdict verdict;
  /// The node has a fault and is still in service, although `drains` was set.
  bool has_missed_drain = false;
};

/// Takes a priority of syslog, and a line.
using HookLog = std::function<void(int, const std::string&)>;

/// Its looks end within 45 s. It asks Slurm only with `drains` or `resumes`. For a healthy node, that is one
/// question for its reason.
HealthOutcome check_health(const RunOptions& options, const HealthOptions& health, NodeControl& slurm,
                           Interruption& interruption, const HookLog& log);

}  // namespace gpuvet
