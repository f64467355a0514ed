// The node as one mode sees it, beside the node as the host sees it.
#pragma once
#include <vector>
#include "harness/base/wire.hpp"
#include "harness/model/gpu.hpp"
#include "harness/model/snapshot.hpp"

namespace gpuvet {

struct NodeView {
  Mode mode = Mode::host;
  Snapshot host;
  /// The same as `host` in the host mode.
  Snapshot seen;
  /// Fixed on the host before any GPU work. No other GPU is given a context.
  std::vector<Gpu> owned;
};
GPUVET_WIRE(NodeView, mode, host, seen, owned)

}  // namespace gpuvet
