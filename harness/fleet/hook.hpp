// What Slurm's node scripts ask. Nothing here makes a context, runs a Slurm command or needs PATH.
#pragma once

#include "harness/base/process/signals.hpp"
#include "harness/model/finding.hpp"
#include "harness/run/options.hpp"

namespace gpuvet {

enum class Hook : std::uint8_t { prolog, epilog, health };

struct HookVerdict {
  /// Faults of the node itself that were still there at the last look, cause first.
  std::vector<Finding> faults;
  /// What could not be told.
  std::string why_unknown;
};

/// `patience` is how many seconds a fault must last. A health check ends within 45 s, whatever that is.
HookVerdict run_hook(Hook hook, const RunOptions& options, double seconds_to_wait,
                     Interruption& interruption);

}  // namespace gpuvet
