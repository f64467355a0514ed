// The small image that serves when the user names none.
#pragma once

#include "harness/base/files.hpp"

namespace gpuvet {

/// Copies our minimal image into `folder`, since --nvccli wants one that belongs to whoever runs it. If ours
/// is missing, this gives its path, and the launch says so.
fs::path private_minimal_image(const fs::path& folder);

/// For a runtime that starts every program through the image's /bin/sh. Throws std::system_error.
void add_hosts_shell(const fs::path& image);

}  // namespace gpuvet
