// Listens for the driver's Xid events. They are not kept, so one process must listen for as long as the GPUs
// work.
#pragma once

#include <functional>
#include <map>

#include "harness/model/gpu.hpp"
#include "harness/model/last_look.hpp"

namespace gpuvet {

/// Publishes all that it has seen, at once and then whenever the queue of events has run empty. It never
/// returns.
[[noreturn]] void watch_xids(const std::vector<Gpu>& gpus,
                             const std::function<void(const XidsSeen&)>& publish);

}  // namespace gpuvet
