// Which adapters the simulated NCCL uses between nodes.
#pragma once

#include <string>
#include <vector>

#include "simulator/node/state.hpp"

namespace gpuvet::simulator {

/// The positions of those that are active, and that NCCL's variables allow. None means sockets.
std::vector<int> usable_adapters(const State& state, Mode mode);

/// The lines in which NCCL says which network it has chosen.
void log_network(const State& state, const std::vector<int>& adapters);

}  // namespace gpuvet::simulator
