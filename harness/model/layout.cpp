#include "harness/model/layout.hpp"

#include <fmt/format.h>

#include "harness/base/text.hpp"
#include "harness/model/adapter_roles.hpp"
#include "harness/model/ownership.hpp"
#include "harness/model/pci_tree.hpp"

namespace gpuvet {
namespace {

PlacedPart placed_in_tree(Part part, const Snapshot& node) {
  PlacedPart placed{std::move(part)};
  const auto* device = pci_device_at(placed.part.pci, node);
  if (device == nullptr) return placed;
  placed.numa_node = device->numa_node;
  // A device lies on the NUMA node of its root port.
  if (const auto* root = device->bridges.empty() ? nullptr : pci_device_at(device->bridges.front(), node);
      root != nullptr && !placed.numa_node)
    placed.numa_node = root->numa_node;
  placed.bridges = device->bridges;
  // Below the root port come a switch's upstream port and one of its downstream ports.
  placed.pcie_switch = device->bridges.size() >= 3 ? device->bridges[1] : device->declared_switch;
  if (device->link_gbs() > 0) placed.pcie_link = describe_pcie_link(device->transfers, device->lanes);
  return placed;
}

PlacedPart placed_gpu(const Gpu& gpu, const Snapshot& node) {
  auto placed = placed_in_tree(part_of(gpu), node);
  const auto* device = nvml_device_of(gpu, node);
  if (device == nullptr) return placed;
  // An idle GPU slows its link down.
  const auto& health = device->health;
  if (health.max_pcie_generation.is_set() && health.pcie_width.is_set())
    placed.pcie_link = fmt::format("Gen{} x{}", health.max_pcie_generation.value, health.pcie_width.value);
  const auto links = device->active_links();
  if (!links.empty()) placed.connection = counted(links.size(), "NVLink");
  for (const auto& link : links) {
    if (link.to_switch) placed.nvlinks_to.emplace_back("NVSwitch");
    if (has(node.nvml.devices, link.remote_pci, &NvmlDevice::pci))
      placed.nvlinks_to.push_back(gpu_at(link.remote_pci, node).label);
  }
  placed.nvlinks_to = distinct(placed.nvlinks_to);
  return placed;
}

}  // namespace

std::vector<PlacedPart> layout_of(const std::vector<Gpu>& gpus, const Snapshot& node) {
  auto layout = mapped(distinct(mapped(gpus, &Gpu::pci)),
                       [&](const std::string& pci) { return placed_gpu(gpu_at(pci, node), node); });
  for (const auto& adapter : adapters_serving(gpus, node)) {
    auto& placed = layout.emplace_back(placed_in_tree(part_of_adapter(adapter), node));
    placed.part.label = adapter.label();
    placed.model = adapter.model;
    placed.firmware = adapter.firmware;
    placed.connection = adapter.is_active() ? fmt::format("{}, {:g} Gb/s", adapter.link_layer, adapter.gbps)
                                            : adapter.link_layer + ", not active";
  }
  std::ranges::stable_sort(layout, {}, [](const PlacedPart& one) {
    return std::tie(one.numa_node, one.pcie_switch, one.part.pci);
  });
  return layout;
}

}  // namespace gpuvet
