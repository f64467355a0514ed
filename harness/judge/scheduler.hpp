// Verdicts on the GPUs that Slurm gave this job.
#pragma once
#include <optional>
#include "harness/judge/judgement.hpp"
#include "harness/model/finding.hpp"
#include "harness/model/node_view.hpp"
#include "harness/model/snapshot.hpp"

namespace gpuvet {

/// Why the list of the job's GPUs is unknown or empty, if it is.
std::optional<Problem> problem_with_grant(const Snapshot& inventory);

Judgement judge_grant(const Snapshot& node);
/// A mask may leave out some of the job's GPUs, if just the `expected_gpus` remain.
Judgement judge_allocation(const NodeView& node, std::optional<int> expected_gpus);
Judgement judge_isolation(const NodeView& node, const std::string& escaped_cgroup);
Judgement judge_whole_node(const NodeView& node);

}  // namespace gpuvet
