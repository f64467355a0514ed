// Joins the kernel's, NVML's and CUDA's lists by UUID, to tell which GPUs are ours.
#pragma once

#include <string>
#include <vector>

#include "harness/model/snapshot.hpp"

namespace gpuvet {

/// The entries of a CUDA_VISIBLE_DEVICES that mean to name a GPU: not a trailing comma, nor a closing -1.
std::vector<std::string> mask_entries(const std::string& mask);

/// Every GPU and MIG instance that NVML lists, in PCI order. A GPU in MIG mode counts only through its
/// instances.
std::vector<Gpu> listed_gpus(const Snapshot& snapshot);

/// The GPUs and instances that CUDA lists, in its order.
std::vector<Gpu> cuda_gpus(const Snapshot& snapshot);

/// The listed GPUs to which a mask entry by UUID, UUID prefix or MIG name could refer.
std::vector<Gpu> gpus_named_by(const std::string& entry, const Snapshot& snapshot);

/// What this job may use, in PCI order: what CUDA lists, and the MIG instances that it may not list together.
std::vector<Gpu> owned_gpus(const Snapshot& snapshot);

/// A whole GPU, whether or not it is ours or the driver still knows it.
Gpu gpu_at(const std::string& pci, const Snapshot& snapshot);

const NvmlDevice* nvml_device_of(const Gpu& gpu, const Snapshot& snapshot);
std::optional<Usage> usage_of(const Gpu& gpu, const Snapshot& snapshot);
/// The most lanes that the GPU and its slot allow. Some boards give a card fewer lanes by design.
std::uint64_t lanes_of(const Gpu& gpu, const Health& health, const Snapshot& snapshot);

/// "gpu0, gpu3".
std::string labels_of(const std::vector<Gpu>& gpus);

/// Those of `gpus` that are not among `others`.
std::vector<Gpu> without(const std::vector<Gpu>& gpus, const std::vector<Gpu>& others);

}  // namespace gpuvet
