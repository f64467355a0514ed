// Invented snapshots for the judges' tests, and a short form of a judgement.
#pragma once

#include <fmt/format.h>

#include "harness/judge/judgement.hpp"
#include "harness/model/ownership.hpp"

namespace gpuvet::test {

/// H100s behind NVSwitches, which answer every question and have nothing wrong.
inline Snapshot sound_node(int gpus) {
  Health health;
  for (const auto& field : health_fields) health.*field.member = Reading::of(0);
  health.pcie_width = health.max_pcie_width = Reading::of(16);
  health.pcie_generation = health.max_pcie_generation = Reading::of(5);
  health.celsius = health.memory_celsius = Reading::of(40);
  health.power_limit_milliwatts = health.default_power_limit_milliwatts = Reading::of(700'000);
  health.persistence_mode = Reading::of(1);

  Snapshot node{.nvml = {.library = {.path = "libnvidia-ml.so.1"}}};
  for (int position = 0; position < gpus; ++position) {
    const auto pci = fmt::format("0000:1{}:00.0", position);
    node.kernel.gpus.push_back({.pci = pci, .driver = "nvidia"});
    auto& device = node.nvml.devices.emplace_back(
        NvmlDevice{.uuid = fmt::format("GPU-{}", position), .name = "H100", .pci = pci, .health = health});
    for (int index = 0; index < 18; ++index) {
      device.links.push_back({.index = index,
                              .active = true,
                              .to_switch = true,
                              .bad_packets = Reading::of(7000),
                              .replays = Reading::of(7000),
                              .recoveries = Reading::of(3)});
    }
  }
  return node;
}

inline Gpu gpu_of(const Snapshot& node, std::size_t position = 0) {
  return gpu_at(node.kernel.gpus.at(position).pci, node);
}

/// The status, and each finding's code. An error has its action too, and a warning is in brackets.
inline std::string summary_of(const Judgement& judgement) {
  std::string text{format_as(judgement.result().status)};
  for (const auto& found : judgement.result().findings) {
    text += found.severity == Severity::warning ? fmt::format(" ({})", found.code)
                                                : fmt::format(" {}:{}", found.code, found.action);
    if (found.subject.link) text += fmt::format(":link{}", *found.subject.link);
  }
  return text;
}

}  // namespace gpuvet::test
