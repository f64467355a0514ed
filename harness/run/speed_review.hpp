// Has a step's speeds judged, and measures a slow one again.
#pragma once

#include <functional>

#include "harness/model/node_view.hpp"
#include "harness/model/profile.hpp"
#include "harness/run/plan.hpp"

namespace gpuvet {

/// Judges the speeds that a step has measured. To measure a slow one again it calls `clear_node`, takes that
/// check's result away, and calls `run_step`.
void review_speeds(Plan& plan, int step, const NodeView& node, const std::vector<Profile>& profiles,
                   const std::function<void()>& clear_node, const std::function<void()>& run_step);

/// The site's profiles and then the folder's, as far as they are for these GPUs. Throws UsageError if the
/// site has some, but none for one of the GPUs.
std::vector<Profile> profiles_for(const std::vector<Gpu>& gpus, const RunOptions& options);

}  // namespace gpuvet
