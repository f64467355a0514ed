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

std::optional<int> numa_node_of(const Gpu& gpu, const HostPaths& paths) {
  const auto node =
      parse_integer<int>(trim(read_file(paths.pci_devices() / gpu.pci / "numa_node").value_or("")));
  return node >= 0 ? node : std::nullopt;
}

std::string path_to_host(const Gpu& gpu, const Snapshot& snapshot) {
  const auto* device = nvml_device_of(gpu, snapshot);
  if (device == nullptr || device->health.max_pcie_generation.result != 0 ||
      device->health.max_pcie_width.result != 0)
    return "PCIe";
  return fmt::format("PCIe gen{} x{}", device->health.max_pcie_generation.value,
                     lanes_of(gpu, device->health, snapshot));
}

std::string path_between(const Gpu& one, const Gpu& other, const Snapshot& snapshot, const HostPaths& paths) {
  const auto connection = connection_between(one, other, snapshot);
  if (connection == Connection::nvswitch) return "NVSwitch";
  if (connection == Connection::nvlink) {
    const auto links = std::ranges::count(nvml_device_of(one, snapshot)->active_links(),
                                          nvml_device_of(other, snapshot)->pci, &NvLink::remote_pci);
    return counted(static_cast<std::size_t>(links), "NVLink");
  }

  // In sysfs a device lies below its host bridge, "pci0000:00", its root port, and any switches.
  const auto place_of = [&](const Gpu& gpu) {
    std::error_code error;
    return fs::canonical(paths.pci_devices() / gpu.pci, error);
  };
  const auto first = place_of(one);
  const auto second = place_of(other);
  const auto shared = std::count_if(first.begin(), std::ranges::mismatch(first, second).in1,
                                    [](const fs::path& step) { return contains(step.string(), ":"); });
  const char* distance =
      numa_node_of(one, paths) == numa_node_of(other, paths) ? "one NUMA node" : "two NUMA nodes";
  if (shared > 0) distance = shared == 1 ? "one host bridge" : "one switch";

  const auto near = path_to_host(one, snapshot);
  const auto far = path_to_host(other, snapshot);
  return fmt::format("{}, {}", near == far ? near : near + " to " + far, distance);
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
