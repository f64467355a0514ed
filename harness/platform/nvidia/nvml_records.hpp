// Records of NVML queries that are newer than some of the nvml.h files that gpuvet builds with. NVML
// recognises a record by its first word, which holds its size and its version.
#pragma once

#include <array>
#include <cstdint>
#include "harness/base/version.hpp"

namespace gpuvet {

template <typename Record>
constexpr unsigned nvml_record_version(unsigned version) {
  return sizeof(Record) | (version << 24U);
}

/// nvmlEccSramErrorStatus_v1_t
struct SramStatus {
  unsigned version = nvml_record_version<SramStatus>(1);
  std::array<std::uint64_t, 11> counts{};
  unsigned threshold_exceeded = 0;
};

/// nvmlRepairStatus_v1_t
struct RepairStatus {
  unsigned version = nvml_record_version<RepairStatus>(1);
  unsigned channel_pending = 0;
  unsigned tpc_pending = 0;
};

/// nvmlUnrepairableMemoryStatus_v1_t
struct UnrepairableMemory {
  unsigned version = nvml_record_version<UnrepairableMemory>(1);
  unsigned is_set = 0;
};

/// nvmlGpuFabricInfo_v2_t
struct FabricHealth {
  // The mask has two bits for each question, at these places.
  static constexpr unsigned degraded_bandwidth = 0;
  static constexpr unsigned route_recovery = 2;
  static constexpr unsigned route_unhealthy = 4;
  static constexpr unsigned timeout_recovery = 6;
  // Its answers. 0 means "not supported".
  static constexpr unsigned yes = 1;
  static constexpr unsigned no = 2;

  unsigned version = nvml_record_version<FabricHealth>(2);
  std::array<unsigned char, 16> cluster{};
  int status = 0;
  unsigned clique = 0;
  unsigned char state = 0;
  unsigned mask = 0;

  [[nodiscard]] unsigned answer(unsigned question) const { return (mask >> question) & 3U; }
};

}  // namespace gpuvet
