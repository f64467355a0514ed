#pragma once

#include "harness/base/files.hpp"

namespace gpuvet::simulator {

/// Moves this process into a mount namespace whose loader cache lists the libraries in `folder`/lib first.
/// That cache is where --nv looks for the driver. The process must have one thread.
void publish_in_loader_cache(const fs::path& folder);

}  // namespace gpuvet::simulator
