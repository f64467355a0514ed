#include "harness/judge/links.hpp"

#include <fmt/format.h>

#include <numeric>

#include "harness/base/text.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/ownership.hpp"
#include "harness/model/topology.hpp"

namespace gpuvet {
namespace {

/// The GPU of the same model, ours or not, that has the most links up.
const NvmlDevice& best_sibling(const NvmlDevice& device, const NvmlView& nvml) {
  const NvmlDevice* best = &device;
  for (const auto& other : nvml.devices) {
    if (other.name == device.name && other.active_links().size() > best->active_links().size()) best = &other;
  }
  return *best;
}

/// A link that is down tells nothing of its far end. On a direct link, that is the one neighbour which also
/// lacks a link, or else the only neighbour.
const NvmlDevice* far_end(const NvmlDevice& device, const NvmlView& nvml, std::size_t full_count) {
  std::vector<const NvmlDevice*> neighbours;
  for (const auto& other : nvml.devices) {
    if (has(device.active_links(), other.pci, &NvLink::remote_pci)) neighbours.push_back(&other);
  }
  if (neighbours.size() > 1)
    std::erase_if(neighbours, [&](const auto* other) { return other->active_links().size() >= full_count; });
  return neighbours.size() == 1 ? neighbours.front() : nullptr;
}

/// What a GPU's links are held against.
struct FullSet {
  /// A sibling's label, or "the profile".
  std::string source;
  std::size_t count = 0;
  /// Their numbers, if those are known.
  std::vector<int> indices;
};

// Healthy cards have inactive links too (no bridge, export models), so only a sibling or the profile can show
// what is missing.
FullSet full_set(const NvmlDevice& sibling, const std::string& label, ExpectedLinks profile) {
  const auto up = sibling.active_links();
  const auto group = static_cast<std::size_t>(std::max(profile.group, 1));
  const auto count = sibling.has_switch_link() ? static_cast<std::size_t>(profile.to_switches)
                                               : (up.size() + group - 1) / group * group;
  if (count <= up.size()) return {label, up.size(), mapped(up, &NvLink::index)};

  FullSet full{"the profile", count};
  if (sibling.has_switch_link() || count == sibling.links.size()) {
    full.indices.resize(count);
    std::iota(full.indices.begin(), full.indices.end(), 0);
  }
  return full;
}

/// Behind switches all GPUs are wired alike. Each may lack another link, and then their counts agree.
std::vector<int> down_here_alone(const NvmlDevice& device, const NvmlView& nvml) {
  const auto siblings = filtered(nvml.devices, [&](const NvmlDevice& other) {
    return other.name == device.name && other.pci != device.pci && other.has_switch_link();
  });
  if (siblings.size() < 2) return {};
  const auto is_down_here_alone = [&](const NvLink& link) {
    return !link.active && std::ranges::all_of(siblings, [&](const NvmlDevice& other) {
      return has(other.active_links(), link.index, &NvLink::index);
    });
  };
  return mapped(filtered(device.links, is_down_here_alone), &NvLink::index);
}

Finding link_down(const Gpu& gpu, std::optional<int> link, const std::string& summary) {
  auto down =
      finding(codes::hardware_nvlink, link ? fmt::format("link {} is down: {}", *link, summary) : summary);
  down.subject.link = link;
  return down.on(gpu);
}

/// A link that retrains now and then may fail days later. A count that most links have comes from a reset.
std::optional<Finding> retrained_link(const Gpu& gpu, const NvmlDevice& device, const NvmlView& nvml) {
  const auto own =
      filtered(device.active_links(), [](const NvLink& link) { return link.recoveries.is_set(); });
  if (own.empty()) return std::nullopt;
  std::size_t counted_links = 0;
  std::size_t never = 0;
  for (const auto& other : nvml.devices) {
    if (other.name != device.name) continue;
    for (const auto& link : other.active_links()) {
      if (link.recoveries.is_known()) ++counted_links;
      if (link.recoveries == Reading::of(0)) ++never;
    }
  }
  if (2 * never < counted_links) return std::nullopt;
  const auto worst = std::ranges::max(own, {}, [](const NvLink& link) { return link.recoveries.value; });
  auto found = finding(
      codes::hardware_nvlink, "link {} of {} has retrained {} since the boot; {} of {} here never have",
      worst.index, gpu.label, counted(worst.recoveries.value, "time"), never, counted(counted_links, "link"));
  found.subject.link = worst.index;
  return found.on(gpu).advising(Action::fix_config,
                                "Watch whether the recovery count of `nvidia-smi nvlink -e` keeps rising.");
}

/// SXM modules are wired together, and NVL cards are sold with bridges.
bool should_have_links(const NvmlDevice& device, const NvmlView& nvml, ExpectedLinks profile) {
  const auto whole = std::ranges::count_if(
      nvml.devices, [&](const NvmlDevice& other) { return other.name == device.name && !other.mig_enabled; });
  // A dump of nvidia-smi has no library, and never shows a link.
  return nvml.library.works() && whole > 1 &&
         (profile.to_switches > 0 || contains(device.name, "SXM") || contains(device.name, "NVL"));
}

Judgement judge_no_link_anywhere(const NvmlDevice& device, const Snapshot& node, ExpectedLinks profile) {
  if (node.kernel.nvswitches == 0) {
    Judgement verdict;
    if (should_have_links(device, node.nvml, profile)) {
      verdict.warn(
          finding(codes::hardware_nvlink, "no {} here has an NVLink up, so data between them crosses PCIe",
                  device.name)
              .advising(Action::fix_config,
                        "Compare `nvidia-smi nvlink -s` with another machine of this type. In a virtual "
                        "machine, ask its provider whether it should have NVLink."));
    }
    return verdict.skip("no NVLink is active on this model of GPU here");
  }
  return Judgement{}.add_problem(Problem::inconclusive(
      finding(codes::hardware_nvlink, "the PCI bus has NVSwitches, but no GPU has a link up")
          .advising(Action::fix_config,
                    "Read Fabric Manager's log, and check that the nvidia module was not "
                    "loaded with NVreg_NvLinkDisable=1.")));
}

}  // namespace

Judgement judge_links(const Gpu& gpu, const Snapshot& node, ExpectedLinks profile) {
  Judgement verdict;
  const auto* device = nvml_device_of(gpu, node);
  if (device == nullptr) return verdict.cannot_tell("NVML does not list " + gpu.label);
  if (device->mig_enabled) return verdict.skip("MIG turns a GPU's NVLinks off");
  for (const auto& link : device->links) {
    if (link.result == 0) continue;
    verdict.can_use({link.result}, fmt::format("the state of link {}", link.index), gpu);
    return verdict.cannot_tell(fmt::format("link {} gave {}", link.index, describe_nvml_result(link.result)));
  }
  const auto up = device->active_links();
  const auto& sibling = best_sibling(*device, node.nvml);
  const auto expected = full_set(sibling, gpu_at(sibling.pci, node).label, profile);
  if (expected.count == 0) return judge_no_link_anywhere(*device, node, profile);
  verdict.measure({.name = "active_links", .value = static_cast<double>(up.size()), .unit = "count"});
  verdict.note(fmt::format("{} of {} up", up.size(), counted(device->links.size(), "link")));
  if (const auto retrained = retrained_link(gpu, *device, node.nvml)) verdict.warn(*retrained);
  if (up.size() == expected.count) {
    for (const int link : down_here_alone(*device, node.nvml))
      verdict.fail(link_down(gpu, link, "every other GPU has that link up"));
    return verdict.note("no sibling has more");
  }

  const auto summary = fmt::format("{} has {} up, where {} has {}", gpu.label, counted(up.size(), "NVLink"),
                                   expected.source, expected.count);
  // Without switches this may be a card that was never bridged.
  if (up.empty())
    return sibling.has_switch_link() ? verdict.fail(link_down(gpu, {}, summary))
                                     : verdict.warn(link_down(gpu, {}, summary));
  // Half of a cube mesh has GPUs with 4 links and with 5. Bridges, which come in groups, are never like that.
  if (device->health.is_virtual.is_set() && !sibling.has_switch_link() && profile.group == 0) {
    return verdict.warn(
        link_down(gpu, {}, summary)
            .advising(Action::fix_config,
                      "Links to the GPUs of other virtual machines are off. Compare `nvidia-smi "
                      "nvlink -s` with another machine of this type."));
  }

  const auto* neighbour = far_end(*device, node.nvml, expected.count);
  const auto blame = [&](std::optional<int> link) {
    auto down = link_down(gpu, link, summary);
    if (neighbour != nullptr) down.subject.peer = gpu_at(neighbour->pci, node);
    verdict.fail(down);
  };
  if (expected.indices.empty()) blame(std::nullopt);
  for (const int link : expected.indices) {
    if (!has(up, link, &NvLink::index)) blame(link);
  }
  return verdict;
}

Judgement judge_fabric_registration(const Snapshot& node) {
  std::vector<Gpu> unregistered;
  for (const auto& device : node.nvml.devices) {
    if (!device.fabric || device.fabric->state == Fabric::not_supported || device.mig_enabled) continue;
    if (device.fabric->state != Fabric::completed || device.fabric->status != Reading::success)
      unregistered.push_back(gpu_at(device.pci, node));
  }
  if (unregistered.empty()) return {};
  auto missing =
      finding(codes::driver_fabric_manager, labels_of(unregistered) + " did not join the NVSwitch fabric");
  return Judgement{}.fail(unregistered.size() == 1 ? missing.on(unregistered.front()) : missing);
}

Judgement judge_topology(const NodeView& node) {
  Judgement verdict;
  if (const auto reason = why_no_peers(node.owned)) return verdict.skip(*reason);
  std::map<Connection, std::size_t> pairs;
  for (auto one = node.owned.begin(); one != node.owned.end(); ++one) {
    for (auto other = std::next(one); other != node.owned.end(); ++other) {
      const auto connection = connection_between(*one, *other, node.seen);
      ++pairs[connection];
      if (connection == connection_between(*one, *other, node.host)) continue;
      verdict.fail(finding(codes::container_modes_differ,
                           "in the container {} and {} are joined by {}, unlike on the host", one->label,
                           other->label, connection)
                       .between(*one, *other));
    }
  }
  for (const auto& [connection, count] : pairs)
    verdict.note(fmt::format("{} over {}", counted(count, "pair"), connection));
  return verdict;
}

}  // namespace gpuvet
