// Holds a node against what the site file says that it must have.
#pragma once

#include "harness/judge/judgement.hpp"
#include "harness/model/site_rules.hpp"

namespace gpuvet {

/// The count alone, since a missing GPU keeps other checks from running. It is of the node, not of the job.
Judgement judge_required_gpus(const Requirements& required, const Snapshot& node);

/// The driver, and the models and settings of all GPUs that NVML lists. A job that has only a part of the
/// node cannot count its MIG instances.
Judgement judge_required_settings(const Requirements& required, const Snapshot& node, bool sees_whole_node);

Judgement judge_required_adapters(const Requirements& required, const Snapshot& node);

}  // namespace gpuvet
