// What each Xid means.
#pragma once

#include "harness/model/finding.hpp"

namespace gpuvet {

/// What an Xid means and takes, by NVIDIA's catalogue. Nothing for one that only informs. An application's
/// own mistake gives runtime.application-fault.
std::optional<Finding> diagnose_xid(int number);

}  // namespace gpuvet
