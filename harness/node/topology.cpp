#include "harness/node/topology.hpp"

#include "harness/node/ownership.hpp"
#include "harness/support/ranges.hpp"

namespace gpuvet {

Connection connection_between(const Gpu& one, const Gpu& other, const Inventory& inventory) {
  const auto* first = nvml_device_of(one, inventory);
  const auto* second = nvml_device_of(other, inventory);
  if (first == nullptr || second == nullptr) return Connection::pcie;
  if (has(active_links(*first), second->pci, &NvLink::remote_pci)) return Connection::nvlink;
  return has_switch_link(*first) && has_switch_link(*second) ? Connection::nvswitch : Connection::pcie;
}

std::string_view format_as(Connection connection) {
  if (connection == Connection::pcie) return "PCIe";
  return connection == Connection::nvswitch ? "NVSwitch" : "direct NVLink";
}

std::vector<NvLink> active_links(const NvmlDevice& device) { return those(device.links, &NvLink::active); }

bool has_switch_link(const NvmlDevice& device) { return has(active_links(device), true, &NvLink::to_switch); }

bool has_nvswitch(const Inventory& inventory) {
  return inventory.kernel.nvswitches > 0 || std::ranges::any_of(inventory.nvml.devices, has_switch_link);
}

std::optional<std::string> why_no_peers(const std::vector<Gpu>& gpus) {
  if (has_mig(gpus)) return "MIG instances have no peers";
  if (gpus.size() < 2) return "it takes two GPUs";
  return std::nullopt;
}

}  // namespace gpuvet
