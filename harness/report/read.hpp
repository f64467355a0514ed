// Reads back what json.hpp writes.
#pragma once

#include <optional>
#include <variant>

#include "harness/base/files.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/model/fleet.hpp"

namespace gpuvet {

using StoredReport = std::variant<Report, Fleet>;

/// Throws UsageError, with the cause but not the path, for anything but a whole and consistent report.
StoredReport read_report(const fs::path& file);

/// A Report or a Fleet. Nothing if the file is missing, damaged or of the other kind.
template <typename Kind>
std::optional<Kind> report_if_readable(const fs::path& file) {
  try {
    auto stored = read_report(file);
    if (auto* wanted = std::get_if<Kind>(&stored)) return std::move(*wanted);
    return std::nullopt;
  } catch (const UsageError&) {
    return std::nullopt;
  }
}

}  // namespace gpuvet
