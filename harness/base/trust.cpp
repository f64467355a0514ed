#include "harness/base/trust.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

namespace gpuvet {

std::optional<std::string> why_others_can_change(const fs::path& path) {
  for (auto place = path;; place = place.parent_path()) {
    struct stat status{};
    if (lstat(place.c_str(), &status) != 0 || S_ISLNK(status.st_mode))
      return fmt::format("'{}' is no plain file or folder", place.string());
    if (status.st_uid != 0 && status.st_uid != geteuid())
      return fmt::format("'{}' belongs to user {}", place.string(), status.st_uid);
    // In a folder such as /tmp, only an entry's owner can replace it.
    const bool protects_entries = place != path && (status.st_mode & S_ISVTX) != 0;
    if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0 && !protects_entries)
      return fmt::format("other users can write to '{}'", place.string());
    if (place == place.parent_path()) return std::nullopt;
  }
}

}  // namespace gpuvet
