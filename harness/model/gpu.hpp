// Small helpers for Gpu, which include/gpuvet/report.hpp defines.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "gpuvet/report.hpp"
#include "harness/base/wire.hpp"
#include "harness/model/messages.hpp"

namespace gpuvet {

inline Part part_of(const Gpu& gpu) { return {"gpu", gpu.label, gpu.id(), gpu.pci}; }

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
