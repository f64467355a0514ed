// The files of a simulated node's PCIe switches, network adapters and host settings.
#pragma once

#include "harness/base/files.hpp"
#include "simulator/node/state.hpp"

namespace gpuvet::simulator {

/// On a node with adapters, this makes each GPU's folder on the PCI bus a link into the tree of switches. So
/// it comes before the GPUs' own files.
void write_network_tree(const State& state, const fs::path& folder);

}  // namespace gpuvet::simulator
