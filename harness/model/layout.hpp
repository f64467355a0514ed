// Where a run's GPUs and adapters sit, for the report.
#pragma once

#include "harness/model/snapshot.hpp"

namespace gpuvet {

/// A GPU with MIG instances stands once. In the order of the PCI tree.
std::vector<PlacedPart> layout_of(const std::vector<Gpu>& gpus, const Snapshot& node);

}  // namespace gpuvet
