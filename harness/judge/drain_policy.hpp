// When a health check may drain a node, and when it may resume one.
#pragma once

#include "harness/model/hook_state.hpp"

namespace gpuvet {

/// Each reason that gpuvet gives starts with this.
inline const std::string own_reason_mark = "gpuvet: ";

/// One line, with the first fault and the number of the others. It has no quotation marks, since scontrol and
/// NHC would read them.
std::string describe_faults(const std::vector<Finding>& faults);

/// With a note at its end if no health check may resume the node. `state.drains` counts this drain already.
std::string drain_reason_for(const std::vector<Finding>& faults, bool needs_load, const HookState& state);

bool waits_for_accept(const std::string& reason);

/// Adds a drain, and drops those that are older than seven days.
void note_drain(HookState& state, std::int64_t time);

/// Whether a node that still has the health check's reason may return.
bool has_earned_resume(const HookState& state);

/// A small partition may always lose one.
std::size_t most_drained(std::size_t nodes, double percent);

}  // namespace gpuvet
