// The raw NVML queries that `gpuvet record` tries.
#pragma once

#include <nlohmann/json.hpp>
#include <vector>

#include "harness/platform/nvidia/nvml_api.hpp"

namespace gpuvet {

/// NVML queries on one GPU made to learn how the driver answers them.
class Queries {
 public:
  explicit Queries(const std::string& gpu_id);

  [[nodiscard]] const NvmlApi& nvml() const { return nvml_; }

  /// The result code of each health and link query, by name.
  [[nodiscard]] nlohmann::json result_codes(unsigned link_count) const;
  /// Used bytes by both versions of the memory query.
  [[nodiscard]] nlohmann::json used_memory() const;
  /// The Xids since the last call, or since construction. Null where the driver delivers no events.
  [[nodiscard]] nlohmann::json xids() const;

 private:
  NvmlApi nvml_;
  nvmlDevice_t device_{};
  nvmlEventSet_t events_{};
  bool has_events_ = false;
};

}  // namespace gpuvet
