// Stores a health check's report when its verdict changes, for `history`, `status` and `ticket`.
#pragma once

#include "harness/base/files.hpp"
#include "harness/model/report.hpp"

namespace gpuvet {

/// Writes to FOLDER/nodes/NODE/NUMBER-TIME/, unless the last report there has the same verdict and faults.
/// Throws std::runtime_error.
void store_if_changed(Report report, const fs::path& folder);

}  // namespace gpuvet
