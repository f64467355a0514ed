#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "gpuvet/report.hpp"
#include "harness/base/wire.hpp"

namespace gpuvet {

GPUVET_WIRE(Gpu, label, position, uuid, mig_uuid, pci, name, memory_bytes, vbios)

/// The distinct values of a property, as "NVIDIA A30, NVIDIA L40S".
inline std::string kinds_of(const std::vector<Gpu>& gpus, std::string Gpu::* property) {
  std::set<std::string> values;
  for (const auto& gpu : gpus) values.insert(gpu.*property);
  std::string text;
  for (const auto& value : values) text += (text.empty() ? "" : ", ") + value;
  return text;
}

/// "GPU-1234…" and "MIG-1234…" both give "1234…".
inline std::string without_prefix(const std::string& uuid) { return uuid.substr(uuid.find('-') + 1); }

inline bool has_mig(const std::vector<Gpu>& gpus) {
  return std::ranges::any_of(gpus, [](const Gpu& gpu) { return !gpu.mig_uuid.empty(); });
}

}  // namespace gpuvet
