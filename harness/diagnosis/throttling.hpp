#pragma once

#include <fmt/ranges.h>

#include <map>

#include "harness/model/catalogue.hpp"
#include "harness/model/snapshot.hpp"

namespace gpuvet {

/// From samples, taken under load, of NVML's reasons for lower clocks. One that shows in only a few may be
/// passing.
inline std::optional<Finding> diagnose_throttling(const std::vector<Reading>& samples, const Gpu& gpu) {
  // Idling, application clocks and the power cap are no faults.
  const std::map<std::uint64_t, std::string> suspects{
      {0x8, "a hardware slowdown"}, {0x20, "heat"}, {0x40, "heat, in hardware"}, {0x80, "the power brake"}};
  std::vector<std::string> lasting;
  for (const auto& [bit, reason] : suspects) {
    const auto shows = [mask = bit](const Reading& sample) {
      return sample.result == 0 && (sample.value & mask) != 0;
    };
    if (2 * std::ranges::count_if(samples, shows) > std::ssize(samples)) lasting.push_back(reason);
  }
  if (lasting.empty()) return std::nullopt;
  return finding("hardware.throttled",
                 fmt::format("{} is slowed down by {}", gpu.label, fmt::join(lasting, " and ")))
      .on(gpu);
}

}  // namespace gpuvet
