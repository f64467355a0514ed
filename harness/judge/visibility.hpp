// Verdicts on which GPUs the PCI bus, NVML and CUDA show.
#pragma once
#include <optional>
#include "harness/judge/judgement.hpp"
#include "harness/model/host_paths.hpp"
#include "harness/model/node_view.hpp"
#include "harness/model/snapshot.hpp"

namespace gpuvet {

/// Measured on a node whose PCI bus has only those.
inline constexpr const char* amd_gpus_figure = "amd_gpus";

Judgement judge_pci_bus(const Snapshot& node, std::optional<int> expected_gpus);
Judgement judge_cuda_devices(const NodeView& node, std::optional<int> expected_gpus, const HostPaths& paths);
Judgement judge_mask(const Snapshot& node);
Judgement judge_identities(const Snapshot& node, const HostPaths& paths);

}  // namespace gpuvet
