#include "harness/model/topology.hpp"

#include <fmt/format.h>

#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/model/ownership.hpp"

namespace gpuvet {

Connection connection_between(const Gpu& one, const Gpu& other, const Snapshot& snapshot) {
  const auto* first = nvml_device_of(one, snapshot);
  const auto* second = nvml_device_of(other, snapshot);
  if (first == nullptr || second == nullptr) return Connection::pcie;
  if (has(first->active_links(), second->pci, &NvLink::remote_pci)) return Connection::nvlink;
  return first->has_switch_link() && second->has_switch_link() ? Connection::nvswitch : Connection::pcie;
}

std::string_view format_as(Connection connection) {
  if (connection == Connection::pcie) return "PCIe";
  return connection == Connection::nvswitch ? "NVSwitch" : "direct NVLink";
}

bool is_all_nvlink(const std::vector<Gpu>& gpus, const Snapshot& snapshot) {
  return std::ranges::all_of(gpus, [&](const Gpu& one) {
    return std::ranges::all_of(gpus, [&](const Gpu& other) {
      return &one == &other || connection_between(one, other, snapshot) != Connection::pcie;
    });
  });
}

std::string path_to_host(const Gpu& gpu, const Snapshot& snapshot) {
  const auto* device = nvml_device_of(gpu, snapshot);
  if (device == nullptr || device->health.max_pcie_generation.result != 0 ||
      device->health.max_pcie_width.result != 0)
    return "PCIe";
  return fmt::format("PCIe gen{} x{}", device->health.max_pcie_generation.value,
                     lanes_of(gpu, device->health, snapshot));
}

std::string path_among(const std::vector<Gpu>& gpus, const Snapshot& snapshot) {
  if (!is_all_nvlink(gpus, snapshot)) return "PCIe";
  return connection_between(gpus.front(), gpus.back(), snapshot) == Connection::nvswitch ? "NVSwitch"
                                                                                         : "NVLink";
}

std::optional<std::string> why_no_peers(const std::vector<Gpu>& gpus) {
  if (has_mig(gpus)) return "MIG instances have no peers";
  if (gpus.size() < 2) return "it takes two GPUs";
  return std::nullopt;
}

}  // namespace gpuvet
