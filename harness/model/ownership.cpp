#include "harness/model/ownership.hpp"

#include <fmt/ranges.h>

#include <set>

#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"

namespace gpuvet {
namespace {

/// Where the bus cannot be read, as in some sandboxes, labels follow the order of what the libraries list.
std::size_t rank_among_known(const std::string& pci, const Snapshot& snapshot) {
  std::set<std::string> known;
  for (const auto& gpu : snapshot.kernel.gpus) known.insert(gpu.pci);
  for (const auto& device : snapshot.nvml.devices) known.insert(device.pci);
  for (const auto& device : snapshot.cuda.devices) known.insert(device.pci);
  return static_cast<std::size_t>(std::distance(known.begin(), known.lower_bound(pci)));
}

std::vector<Gpu> in_pci_order(std::vector<Gpu> gpus) {
  std::ranges::sort(gpus, {}, [](const Gpu& gpu) { return std::pair{gpu.pci, gpu.label}; });
  return gpus;
}

/// "MIG-GPU-<uuid>/<gpu instance>/<compute instance>", which Slurm may still write.
std::string old_mig_name(const Gpu& gpu, const Snapshot& snapshot) {
  const auto* device = nvml_device_of(gpu, snapshot);
  const auto* instance =
      device == nullptr ? nullptr : find_by(device->instances, gpu.mig_uuid, &MigInstance::uuid);
  if (instance == nullptr) return {};
  return fmt::format("MIG-{}/{}/{}", gpu.uuid, instance->gpu_instance, instance->compute_instance);
}

}  // namespace

std::vector<std::string> mask_entries(const std::string& mask) {
  auto entries = mapped(split(mask, ','), trim);
  while (!entries.empty() && (entries.back().empty() || entries.back() == "-1")) entries.pop_back();
  return entries;
}

Gpu gpu_at(const std::string& pci, const Snapshot& snapshot) {
  const auto rank = rank_among_known(pci, snapshot);
  Gpu gpu{.label = fmt::format("gpu{}", rank), .pci = pci};
  if (const auto* on_bus = find_by(snapshot.kernel.gpus, pci, &PciGpu::pci)) {
    gpu.position = static_cast<int>(on_bus - snapshot.kernel.gpus.data());
    gpu.uuid = on_bus->uuid;
    gpu.name = on_bus->name;
  }
  if (const auto* device = find_by(snapshot.nvml.devices, pci, &NvmlDevice::pci)) {
    gpu.uuid = device->uuid;
    gpu.name = device->name;
    gpu.memory_bytes = device->usage.total_bytes;
    gpu.vbios = device->vbios;
    gpu.serial = device->serial;
    gpu.part_number = device->part_number;
    gpu.board_position = device->board_position;
  }
  return gpu;
}

std::vector<Gpu> listed_gpus(const Snapshot& snapshot) {
  std::vector<Gpu> gpus;
  for (const auto& device : snapshot.nvml.devices) {
    Gpu whole = gpu_at(device.pci, snapshot);
    whole.uuid = device.uuid;
    if (!device.mig_enabled) gpus.push_back(whole);
    for (int index = 0; const auto& instance : device.instances) {
      Gpu& part = gpus.emplace_back(whole);
      part.label += fmt::format("_mig{}", index++);
      part.mig_uuid = instance.uuid;
      part.memory_bytes = instance.usage.total_bytes;
    }
  }
  return in_pci_order(gpus);
}

std::vector<Gpu> cuda_gpus(const Snapshot& snapshot) {
  const auto listed = listed_gpus(snapshot);
  return mapped(snapshot.cuda.devices, [&](const CudaDevice& device) {
    const auto* known =
        find_by(listed, device.bare_uuid, [](const Gpu& gpu) { return without_prefix(gpu.id()); });
    Gpu gpu = known != nullptr ? *known : gpu_at(device.pci, snapshot);
    if (known == nullptr) {
      gpu.uuid = "GPU-" + device.bare_uuid;
      gpu.name = device.name;
    }
    // Not every NVML tells it, and checks size their work by it.
    if (gpu.memory_bytes == 0) gpu.memory_bytes = device.total_bytes;
    return gpu;
  });
}

std::vector<Gpu> gpus_named_by(const std::string& entry, const Snapshot& snapshot) {
  const auto wanted = to_lower(entry);
  if (!wanted.starts_with("gpu-") && !wanted.starts_with("mig-")) return {};
  return filtered(listed_gpus(snapshot), [&](const Gpu& gpu) {
    return to_lower(gpu.id()).starts_with(wanted) || to_lower(old_mig_name(gpu, snapshot)) == wanted;
  });
}

std::vector<Gpu> owned_gpus(const Snapshot& snapshot) {
  auto owned = cuda_gpus(snapshot);
  if (!has_mig(owned)) return in_pci_order(owned);

  if (!snapshot.environment.mask) append(owned, without(listed_gpus(snapshot), owned));
  for (const auto& entry : mask_entries(snapshot.environment.mask.value_or(""))) {
    if (const auto named = gpus_named_by(entry, snapshot); named.size() == 1)
      append(owned, without(named, owned));
  }
  return in_pci_order(owned);
}

const NvmlDevice* nvml_device_of(const Gpu& gpu, const Snapshot& snapshot) {
  return find_by(snapshot.nvml.devices, gpu.uuid, &NvmlDevice::uuid);
}

std::optional<Usage> usage_of(const Gpu& gpu, const Snapshot& snapshot) {
  const auto* device = nvml_device_of(gpu, snapshot);
  if (device == nullptr) return std::nullopt;
  const auto* instance = find_by(device->instances, gpu.mig_uuid, &MigInstance::uuid);
  return instance == nullptr ? device->usage : instance->usage;
}

std::uint64_t lanes_of(const Gpu& gpu, const Health& health, const Snapshot& snapshot) {
  const auto* card = find_by(snapshot.kernel.gpus, gpu.pci, &PciGpu::pci);
  if (card == nullptr || card->slot_lanes <= 0) return health.max_pcie_width.value;
  return std::min(health.max_pcie_width.value, static_cast<std::uint64_t>(card->slot_lanes));
}

std::string labels_of(const std::vector<Gpu>& gpus) {
  return gpus.empty() ? "no GPU" : fmt::to_string(fmt::join(mapped(gpus, &Gpu::label), ", "));
}

std::vector<Gpu> without(const std::vector<Gpu>& gpus, const std::vector<Gpu>& others) {
  return filtered(gpus, [&](const Gpu& gpu) { return !has(others, gpu.id(), &Gpu::id); });
}

}  // namespace gpuvet
