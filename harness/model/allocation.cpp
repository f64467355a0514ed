#include "harness/model/allocation.hpp"

#include <fmt/ranges.h>

#include "harness/base/hostlist.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/ownership.hpp"

namespace gpuvet {
namespace {

std::optional<std::vector<int>> indices_of_job(const Grant& grant) {
  return grant.by_controller ? grant.by_controller : grant.by_job_variable;
}

/// The GPUs at these places of a list of minor numbers.
std::optional<std::vector<Gpu>> pick_by_minor(const std::vector<int>& minors, const std::vector<int>& indices,
                                              const Snapshot& inventory) {
  std::vector<Gpu> gpus;
  for (const int index : indices) {
    if (std::cmp_greater_equal(index, minors.size())) return std::nullopt;
    const int minor = minors[static_cast<std::size_t>(index)];
    const auto* card = find_by(inventory.kernel.gpus, minor, &PciGpu::minor);
    const auto* device = find_by(inventory.nvml.devices, minor, &NvmlDevice::minor);
    if (card == nullptr && device == nullptr) return std::nullopt;
    gpus.push_back(gpu_at(card != nullptr ? card->pci : device->pci, inventory));
  }
  return gpus;
}

/// slurmd's list, as gres.conf spells it out or as slurmd would detect it.
std::optional<std::vector<Gpu>> by_gres_conf(const std::vector<int>& indices, const Snapshot& inventory) {
  const auto& order = inventory.grant.order;
  if (has_mig(listed_gpus(inventory))) return std::nullopt;
  if (order.autodetect.empty()) return pick_by_minor(order.minors, indices, inventory);
  std::vector<int> minors;
  for (const auto& card : inventory.kernel.gpus) {
    if (card.minor && !card.excluded) minors.push_back(*card.minor);
  }
  // Only NVML's detection follows the bus; the other sorts by file name.
  if (order.autodetect != "nvml") std::ranges::sort(minors);
  return pick_by_minor(minors, indices, inventory);
}

std::optional<std::vector<Gpu>> named_by_uuid(const Snapshot& inventory) {
  std::vector<Gpu> gpus;
  for (const auto& entry : mask_entries(inventory.environment.mask.value_or(""))) {
    const auto named = gpus_named_by(entry, inventory);
    if (named.size() != 1) return std::nullopt;
    gpus.push_back(named.front());
  }
  return gpus.empty() ? std::nullopt : std::optional{gpus};
}

bool has_slurms_mask(const Snapshot& inventory) {
  return parse_indices(inventory.environment.mask.value_or("")) == granted_indices(inventory.grant);
}

bool are_same_gpus(const std::vector<Gpu>& some, const std::vector<Gpu>& others) {
  return some.size() == others.size() && without(some, others).empty();
}

/// Without a device cgroup, every job on the node takes its indices for CUDA's ordinals. Whatever gres.conf
/// meant by them, those are the GPUs that no other job uses.
std::optional<std::vector<Gpu>> by_convention(const std::vector<int>& indices, const Snapshot& inventory) {
  if (has_slurms_mask(inventory)) return owned_gpus(inventory);
  const auto named = named_by_uuid(inventory);
  // Slurm names instances by UUID, and its list of them cannot be rebuilt.
  if (has_mig(listed_gpus(inventory))) return named && named->size() == indices.size() ? named : std::nullopt;

  auto ordinals = filtered(listed_gpus(inventory), [&](const Gpu& gpu) {
    return has(inventory.grant.under_slurms_mask, without_prefix(gpu.uuid));
  });
  if (ordinals.size() != indices.size()) return std::nullopt;
  if (!named || named->size() != indices.size() || are_same_gpus(*named, ordinals)) return ordinals;
  // With Flags=env_uuid, Slurm itself writes UUIDs, from its own list.
  const auto configured = by_gres_conf(indices, inventory);
  return configured && !are_same_gpus(*named, *configured) ? ordinals : configured;
}

}  // namespace

std::optional<std::vector<int>> granted_indices(const Grant& grant) {
  return grant.by_step_variable ? grant.by_step_variable : indices_of_job(grant);
}

std::optional<std::string> why_not_allocated(const Snapshot& inventory) {
  if (inventory.environment.slurm_job.empty()) return "this is not a Slurm job";
  if (inventory.grant.has_no_gres) return "Slurm does not manage this node's GPUs";
  return std::nullopt;
}

std::vector<Gpu> reachable_gpus(const Snapshot& inventory) {
  return filtered(listed_gpus(inventory), [&](const Gpu& gpu) {
    const auto minor = nvml_device_of(gpu, inventory)->minor;
    return !minor || inventory.files.permits(*minor);
  });
}

bool is_unconstrained(const Snapshot& inventory) {
  const auto of_job = indices_of_job(inventory.grant);
  const auto indices = of_job ? of_job : inventory.grant.by_step_variable;
  return indices && reachable_gpus(inventory).size() > indices->size();
}

bool needs_slurms_mask(const Snapshot& inventory) {
  const auto indices = granted_indices(inventory.grant);
  return indices && !indices->empty() && is_unconstrained(inventory) && !has_slurms_mask(inventory);
}

std::optional<std::vector<Gpu>> allocated_gpus(const Snapshot& inventory) {
  const auto indices = granted_indices(inventory.grant);
  if (!indices) return std::nullopt;
  if (is_unconstrained(inventory)) return by_convention(*indices, inventory);

  const auto reachable = reachable_gpus(inventory);
  if (reachable.size() > indices->size()) {
    // A step with a part of its job's GPUs. Any of those is the job's to use.
    const auto owned = owned_gpus(inventory);
    return owned.size() == indices->size() ? std::optional{owned} : std::nullopt;
  }
  const bool is_spelled_out = !inventory.grant.order.minors.empty();
  return (is_spelled_out ? by_gres_conf(*indices, inventory) : std::nullopt).value_or(reachable);
}

std::optional<std::vector<Gpu>> gpus_of_hooks_job(const Snapshot& inventory) {
  if (auto named = named_by_uuid(inventory)) return named;
  const auto& indices = inventory.grant.by_job_variable;
  if (!indices) return std::nullopt;
  if (auto all = listed_gpus(inventory); all.size() == indices->size()) return all;
  return by_gres_conf(*indices, inventory);
}

}  // namespace gpuvet
