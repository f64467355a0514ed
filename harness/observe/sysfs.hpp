// Reads the kernel's small files. What is missing, unreadable or odd is unknown, never zero.
#pragma once

#include "harness/base/files.hpp"
#include "harness/base/text.hpp"

namespace gpuvet {

/// Empty if it cannot be read.
inline std::string sysfs_text(const fs::path& file) { return trim(read_file(file, 4096).value_or("")); }

template <typename Number>
std::optional<Number> sysfs_number(const fs::path& file) {
  return parse_integer<Number>(sysfs_text(file));
}

/// The number that starts "16.0 GT/s PCIe" or "400 Gb/sec (4X NDR)"; 0 for "Unknown".
inline double sysfs_rate(const fs::path& file) {
  return std::max(parse_decimal(split(sysfs_text(file), ' ').front()).value_or(0), 0.0);
}

inline std::vector<fs::path> sysfs_entries(const fs::path& folder) {
  return list_folder(folder).value_or(std::vector<fs::path>{});
}

/// Empty for a link that leads nowhere.
inline fs::path sysfs_target(const fs::path& link) {
  std::error_code missing;
  return fs::canonical(link, missing);
}

}  // namespace gpuvet
