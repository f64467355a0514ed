// The small image that serves when the user names none.
#pragma once

#include "harness/base/files.hpp"

namespace gpuvet {

/// Copies our minimal image into `folder`, since --nvccli wants one that belongs to whoever runs it. If ours
/// is missing, this gives its path, and the launch says so.
fs::path private_minimal_image(const fs::path& folder);

}  // namespace gpuvet
