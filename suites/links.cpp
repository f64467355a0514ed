// How are the GPUs connected, and is every link up?
#include <fmt/ranges.h>

#include <map>
#include <numeric>

#include "harness/check/check.hpp"
#include "harness/driver/nvml_api.hpp"
#include "harness/model/ownership.hpp"
#include "harness/node/topology.hpp"
#include "harness/support/ranges.hpp"
#include "harness/support/text.hpp"

namespace gpuvet {
namespace {

/// The GPU of the same model, ours or not, that has the most links up.
const NvmlDevice& best_sibling(const NvmlDevice& device, const NvmlView& nvml) {
  const NvmlDevice* best = &device;
  for (const auto& other : nvml.devices) {
    if (other.name == device.name && active_links(other).size() > active_links(*best).size()) best = &other;
  }
  return *best;
}

/// A link that is down tells nothing of its far end. On a direct link, that is the one neighbour which also
/// lacks a link, or else the only neighbour.
const NvmlDevice* far_end(const NvmlDevice& device, const NvmlView& nvml, std::size_t full_count) {
  std::vector<const NvmlDevice*> neighbours;
  for (const auto& other : nvml.devices) {
    if (has(active_links(device), other.pci, &NvLink::remote_pci)) neighbours.push_back(&other);
  }
  if (neighbours.size() > 1)
    std::erase_if(neighbours, [&](const auto* other) { return active_links(*other).size() >= full_count; });
  return neighbours.size() == 1 ? neighbours.front() : nullptr;
}

GPUVET_CHECK(peer, topology, .stage = Stage::links) {
  if (const auto reason = why_no_peers(owned())) GTEST_SKIP() << *reason;
  std::map<Connection, std::size_t> pairs;
  for (auto one = owned().begin(); one != owned().end(); ++one) {
    for (auto other = std::next(one); other != owned().end(); ++other) {
      const auto connection = connection_between(*one, *other, seen());
      ++pairs[connection];
      if (connection == connection_between(*one, *other, host())) continue;
      fail(finding("container.modes-differ",
                   fmt::format("in the container {} and {} are joined by {}, unlike on the host", one->label,
                               other->label, connection))
               .between(*one, *other));
    }
  }
  for (const auto& [connection, count] : pairs)
    note(fmt::format("{} over {}", counted(count, "pair"), connection));
}

/// What a GPU's links are held against.
struct FullSet {
  std::string witness;
  std::size_t count = 0;
  /// Their numbers, if those are known.
  std::vector<int> indices;
};

// Healthy cards have inactive links too (no bridge, export models), so only a sibling or the profile can show
// what is missing.
FullSet full_set(const NvmlDevice& sibling, const std::string& label, const Profile& profile) {
  const auto up = active_links(sibling);
  const auto group = static_cast<std::size_t>(std::max(profile.link_group, 1));
  const auto count = has_switch_link(sibling) ? static_cast<std::size_t>(profile.switch_links)
                                              : (up.size() + group - 1) / group * group;
  if (count <= up.size()) return {label, up.size(), each(up, &NvLink::index)};

  FullSet full{"the profile", count};
  if (has_switch_link(sibling) || count == sibling.links.size()) {
    full.indices.resize(count);
    std::iota(full.indices.begin(), full.indices.end(), 0);
  }
  return full;
}

GPUVET_CHECK(peer, links, .stage = Stage::links, .scope = Scope::gpu) {
  if (const auto reason = why_no_peers(owned())) GTEST_SKIP() << *reason;
  const auto* device = nvml_device_of(gpu(), seen());
  if (device == nullptr) return cannot_tell("NVML does not list " + gpu().label);
  for (const auto& link : device->links) {
    if (link.result != 0)
      return cannot_tell(fmt::format("link {} gave {}", link.index, describe_nvml_result(link.result)));
  }
  const auto up = active_links(*device);
  const auto& sibling = best_sibling(*device, seen().nvml);
  const auto expected = full_set(sibling, gpu_at(sibling.pci, seen()).label, profile());
  if (expected.count == 0 && seen().kernel.nvswitches > 0) {
    return report(
        Setback::doubt(finding("hardware.nvlink", "the PCI bus has NVSwitches, but no GPU has a link up")
                           .advising(Action::fix_config,
                                     "Read Fabric Manager's log, and check that the nvidia module was not "
                                     "loaded with NVreg_NvLinkDisable=1.")));
  }
  if (expected.count == 0) GTEST_SKIP() << "no NVLink is active on this model of GPU here";
  measure({.name = "active_links", .value = static_cast<double>(up.size()), .unit = "count"});
  if (up.size() == expected.count)
    return note(fmt::format("{} of {} up, and no sibling has more", up.size(),
                            counted(device->links.size(), "link")));

  const auto summary = fmt::format("{} has {} up, where {} has {}", gpu().label, counted(up.size(), "NVLink"),
                                   expected.witness, expected.count);
  if (up.empty()) {
    const auto dark = finding("hardware.nvlink", summary).on(gpu());
    // Without switches this may be a card that was never bridged.
    return has_switch_link(sibling) ? fail(dark) : warn(dark);
  }
  const auto* neighbour = far_end(*device, seen().nvml, expected.count);
  const auto blame = [&](const std::string& message, std::optional<int> link) {
    auto down = finding("hardware.nvlink", message).on(gpu());
    down.subject.link = link;
    if (neighbour != nullptr) down.subject.peer = gpu_at(neighbour->pci, seen());
    fail(down);
  };
  if (expected.indices.empty()) blame(summary, std::nullopt);
  for (const int link : expected.indices) {
    if (!has(up, link, &NvLink::index)) blame(fmt::format("link {} is down: {}", link, summary), link);
  }
}

}  // namespace
}  // namespace gpuvet
