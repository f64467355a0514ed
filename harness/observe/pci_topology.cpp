#include "harness/observe/pci_topology.hpp"
#include <algorithm>
#include "harness/base/text.hpp"
#include "harness/model/ownership.hpp"
#include "harness/model/topology.hpp"

namespace gpuvet {

std::optional<int> numa_node_of(const Gpu& gpu, const HostPaths& paths) {
  const auto node =
      parse_integer<int>(trim(read_file(paths.pci_devices() / gpu.pci / "numa_node").value_or("")));
  return node >= 0 ? node : std::nullopt;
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

}  // namespace gpuvet
