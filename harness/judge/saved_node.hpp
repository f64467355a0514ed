// The verdict on a node from a saved snapshot or a dump.
#pragma once

#include "harness/judge/judgement.hpp"
#include "harness/model/site_rules.hpp"

namespace gpuvet {

/// Every verdict that needs no work on a GPU, for all GPUs of a snapshot that somebody saved.
Judgement judge_saved_node(const Snapshot& node, const Requirements& required = {});

/// The same for its network adapters alone, which is all that ibstat shows.
Judgement judge_saved_adapters(const Snapshot& node, const Requirements& required = {});

/// The whole GPUs that NVML lists, in PCI order.
std::vector<Gpu> whole_gpus(const Snapshot& node);

}  // namespace gpuvet
