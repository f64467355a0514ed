// Whether a file may steer a program that has more rights than other users.
#pragma once

#include <optional>
#include <string>

#include "harness/base/files.hpp"

namespace gpuvet {

/// Nothing if only root and this user can change the file, or put another in its place. The path must be
/// canonical.
std::optional<std::string> why_others_can_change(const fs::path& path);

}  // namespace gpuvet
