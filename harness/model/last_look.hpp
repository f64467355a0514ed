// What the node shows at the end of a run.
#pragma once
#include <map>
#include <optional>
#include <string>
#include "harness/base/wire.hpp"
#include "harness/model/snapshot.hpp"

namespace gpuvet {

struct XidsOfGpu {
  /// Not 0 if NVML would not listen, or stopped.
  int result = 0;
  /// How often each number came.
  std::map<int, int> counts;
};
GPUVET_WIRE(XidsOfGpu, result, counts)

/// By the whole GPU's UUID.
using XidsSeen = std::map<std::string, XidsOfGpu>;

struct LastLook {
  /// Empty if the driver did not work at the start.
  std::optional<Snapshot> snapshot;
  double seconds_since_start = 0;
  /// Empty if the listener was lost.
  XidsSeen xids;
};
GPUVET_WIRE(LastLook, snapshot, seconds_since_start, xids)

}  // namespace gpuvet
