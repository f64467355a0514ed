// Verdicts on the host around the GPUs: its PCIe links, and the settings that RDMA and multi-node NVLink
// need.
#pragma once

#include "harness/judge/judgement.hpp"

namespace gpuvet {

/// Every link above these GPUs and their adapters. A GPU's own link slows down when idle, so it is left out.
Judgement judge_pcie_hops(const std::vector<Gpu>& gpus, const Snapshot& node);
Judgement judge_pcie_changes(const std::vector<Gpu>& gpus, const Snapshot& before, const Snapshot& after,
                             std::string_view when = during_the_run);

Judgement judge_acs(const std::vector<Gpu>& gpus, const Snapshot& node);
Judgement judge_iommu(const std::vector<Gpu>& gpus, const Snapshot& node);

Judgement judge_memlock(const std::vector<Gpu>& gpus, const Snapshot& node);
/// For a limit that is not unlimited, with the remedy that fits where it comes from.
Finding memlock_finding(const Snapshot& node);

Judgement judge_clique(const std::vector<Gpu>& gpus, const Snapshot& node);
Judgement judge_imex_channel(const std::vector<Gpu>& gpus, const Snapshot& node, bool spans_nodes);

}  // namespace gpuvet
