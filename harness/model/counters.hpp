// The driver's and the kernel's counts that belong to a finding.
#pragma once

#include "harness/model/last_look.hpp"

namespace gpuvet {

/// Those that the node shows for the finding's part and kind of fault, and the Xids of its GPU.
std::vector<Counter> counters_behind(const Finding& found, const Snapshot& node, const XidsSeen& xids = {});

}  // namespace gpuvet
