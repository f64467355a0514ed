#include "harness/model/pci_tree.hpp"

#include <fmt/format.h>

namespace gpuvet {

const PciDevice* pci_device_at(const std::string& pci, const Snapshot& node) {
  return find_by(node.host.devices, pci, &PciDevice::pci);
}

int closeness_of(const std::string& one, const std::string& other, const Snapshot& node) {
  const auto* first = pci_device_at(one, node);
  const auto* second = pci_device_at(other, node);
  if (first == nullptr || second == nullptr) return 0;
  const auto shared = std::ranges::mismatch(first->bridges, second->bridges).in1 - first->bridges.begin();
  if (shared > 0) return 1 + static_cast<int>(shared);
  if (!first->declared_switch.empty() && first->declared_switch == second->declared_switch) return 2;
  return first->numa_node && first->numa_node == second->numa_node ? 1 : 0;
}

std::vector<PcieHop> hops_above(const std::string& pci, const Snapshot& node) {
  const auto* device = pci_device_at(pci, node);
  if (device == nullptr) return {};
  auto path = device->bridges;
  path.push_back(pci);
  std::vector<PcieHop> hops;
  for (; path.size() >= 2; path.resize(path.size() - 2)) {
    const PcieHop hop{pci_device_at(path[path.size() - 2], node), pci_device_at(path.back(), node)};
    if (hop.upper != nullptr && hop.lower != nullptr) hops.push_back(hop);
  }
  return hops;
}

std::string describe_pcie_link(double transfers, int lanes) {
  std::uint64_t generation = 1;
  while (generation < 15 && pcie_transfers(generation) < transfers) ++generation;
  return fmt::format("Gen{} x{}", generation, lanes);
}

std::vector<std::string> gpu_addresses(const Snapshot& node) {
  const auto could_compute = [&](const PciGpu& card) {
    return !card.is_set_aside() && !node.kernel.is_console(card);
  };
  return mapped(filtered(node.kernel.gpus, could_compute), &PciGpu::pci);
}

bool is_virtual_machine(const Snapshot& node) {
  return node.host.is_virtual || std::ranges::any_of(node.nvml.devices, [](const NvmlDevice& device) {
           return device.health.is_virtual.is_set();
         });
}

}  // namespace gpuvet
