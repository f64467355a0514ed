// Reads back what json.hpp writes.
#pragma once

#include <variant>

#include "harness/base/files.hpp"
#include "harness/model/fleet.hpp"

namespace gpuvet {

using StoredReport = std::variant<Report, Fleet>;

/// Throws UsageError, with the cause but not the path, for anything but a whole and consistent report.
StoredReport read_report(const fs::path& file);

}  // namespace gpuvet
