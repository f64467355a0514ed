#include "simulator/setup/dumped_node.hpp"

#include <fmt/format.h>

#include "harness/base/pattern.hpp"
#include "harness/base/text.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/observe/dump_finder.hpp"

namespace gpuvet::simulator {
namespace {

/// No dump gives it, but the architecture and the name nearly do.
int compute_capability_of(const NvmlDevice& device) {
  static const Pattern is_ga100{R"(\bA(?:100|800|30)\b)"};
  static const Pattern is_for_workstations{R"(RTX|GB10\b)"};
  const std::map<std::string, int> by_architecture{
      {"Volta", 70},        {"Turing", 75}, {"Ampere", is_ga100.in(device.name) ? 80 : 86},
      {"Ada Lovelace", 89}, {"Hopper", 90}, {"Blackwell", is_for_workstations.in(device.name) ? 120 : 100}};
  const auto known = by_architecture.find(device.architecture);
  if (known == by_architecture.end())
    throw UsageError{
        fmt::format("the simulator does not know the architecture '{:.40}'", device.architecture)};
  return known->second;
}

void overwrite(Text& target, std::string_view text) {
  target = {};
  text.copy(target.data(), target.size() - 1);
}

}  // namespace

std::optional<Dump> read_dump(const fs::path& file) {
  DumpFinder finder;
  auto text = read_file(file, DumpFinder::most_bytes_per_dump).value_or("");
  std::ranges::replace(text, '\r', '\n');
  for (std::uint64_t number = 0; const auto& line : split(text, '\n')) finder.take(++number, line);
  auto dumps =
      filtered(finder.finish(), [](const Dump& dump) { return dump.format != Dump::Format::ibstat; });
  if (dumps.empty()) return std::nullopt;
  if (dumps.size() > 1)
    throw UsageError{fmt::format("the file holds {} dumps; cut out one of them", dumps.size())};

  auto& devices = dumps.front().snapshot.nvml.devices;
  if (devices.empty())
    throw UsageError{dumps.front().gaps.empty() ? "the dump shows no GPU" : dumps.front().gaps.front()};
  std::ranges::sort(devices, {}, &NvmlDevice::pci);
  static const Pattern address{R"(^[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]$)"};
  for (const auto& device : devices) {
    if (device.name != devices.front().name) throw UsageError{"a simulated node has only one model of GPU"};
    if (!address.in(device.pci) || std::ranges::count(devices, device.pci, &NvmlDevice::pci) > 1)
      throw UsageError{fmt::format("'{:.40}' is not the PCI address of one GPU", device.pci)};
  }
  return dumps.front();
}

nlohmann::json node_keys_of(const Dump& dump) {
  const auto& nvml = dump.snapshot.nvml;
  const auto& first = nvml.devices.front();
  // nvidia-smi -q shows no link, but only a GPU behind switches registers with a fabric.
  const bool has_switches =
      first.has_switch_link() || (first.fabric && first.fabric->state != Fabric::not_supported);
  const bool shows_links = dump.format == Dump::Format::snapshot;
  const auto links = shows_links ? first.links.size() : std::size_t{has_switches ? most_links : 0U};
  nlohmann::json keys{{"model", first.name},
                      {"vbios", first.vbios},
                      {"gpus", nvml.devices.size()},
                      {"compute_capability", compute_capability_of(first)},
                      {"nvlinks", links},
                      {"topology", has_switches && links > 0 ? "nvswitch" : "pcie"},
                      {"mig_instances", first.instances.size()}};
  if (!nvml.driver_version.empty()) keys["driver"] = nvml.driver_version;
  if (dump.snapshot.cuda.version != 0) keys["cuda"] = dump.snapshot.cuda.version;
  return keys;
}

void copy_gpus(const Dump& dump, State& state) {
  static const Pattern whole_uuid{R"(^GPU-([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})$)"};
  for (int position = 0; const auto& device : dump.snapshot.nvml.devices) {
    GpuState& gpu = state.gpu(position);
    overwrite(gpu.pci, device.pci);
    if (std::string uuid; whole_uuid.in(device.uuid, &uuid)) overwrite(gpu.uuid, to_lower(uuid));
    gpu.recorded = device.health;
    gpu.fabric_state = device.fabric.value_or(Fabric{}).state;
    gpu.fabric_status = device.fabric.value_or(Fabric{}).status;
    for (const auto& link : device.links) {
      if (!link.active && state.topology == Topology::nvswitch && link.index >= 0 &&
          link.index < state.link_count)
        state.all_faults.at(static_cast<std::size_t>(state.fault_count++)) = {
            FaultKind::nvlink_down, {.gpu = position, .link = link.index}};
    }
    ++position;
  }
}

}  // namespace gpuvet::simulator
