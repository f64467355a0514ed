// What Slurm's prolog and epilog ask. Nothing here makes a context, runs a Slurm command or needs PATH.
#pragma once

#include "harness/hooks/passive_look.hpp"

namespace gpuvet {

enum class Hook : std::uint8_t { prolog, epilog, health };

/// For the prolog and the epilog. A process or memory that is left must last for `seconds_to_wait`.
HookVerdict check_jobs_gpus(Hook hook, const RunOptions& options, double seconds_to_wait,
                            Interruption& interruption);

/// Tells the next health check why Slurm is about to drain the node, so that it takes that drain over. Throws
/// std::runtime_error.
void leave_note_of_refusal(const std::vector<Finding>& faults, const std::string& state_folder,
                           bool is_simulated);

}  // namespace gpuvet
