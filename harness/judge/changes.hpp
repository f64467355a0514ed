// Verdicts on what became of one GPU between two snapshots.
#pragma once

#include "harness/judge/judgement.hpp"
#include "harness/model/last_look.hpp"

namespace gpuvet {

/// What was counted before the first snapshot may be months old, so only growth is judged.
Judgement judge_counters(const Gpu& gpu, const Snapshot& before, const Snapshot& after,
                         double seconds_between, std::string_view when = during_the_run);

/// Fails for each fault that the second snapshot shows and the first did not.
Judgement judge_new_faults(const Gpu& gpu, const Snapshot& before, const Snapshot& after);

/// Of the Xids that arrived between the two.
Judgement judge_xids(const Gpu& gpu, const XidsSeen& xids);

}  // namespace gpuvet
