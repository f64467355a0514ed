// Listens for the driver's Xid events. They are not kept, so one process must listen for as long as the GPUs
// work.
#pragma once

#include <functional>
#include <map>

#include "harness/model/gpu.hpp"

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

/// Publishes all that it has seen, at once and then whenever the queue of events has run empty. It never
/// returns.
[[noreturn]] void watch_xids(const std::vector<Gpu>& gpus,
                             const std::function<void(const XidsSeen&)>& publish);

}  // namespace gpuvet
