#pragma once

#include "harness/base/files.hpp"
#include "simulator/node/state.hpp"

namespace gpuvet::simulator {

/// Fills a folder with the node's state, its /dev, /proc and /sys files, and links to the simulated libraries
/// and tools in `parts`.
void write_node_tree(const State& state, const fs::path& folder, const fs::path& parts,
                     bool links_device_files);

}  // namespace gpuvet::simulator
