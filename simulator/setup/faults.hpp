#pragma once

#include <string>

#include "simulator/node/state.hpp"

namespace gpuvet::simulator {

/// Adds a fault written as NAME or NAME:KEY=VALUE,... Throws UsageError, also for one that this node cannot
/// have.
void add_fault(State& state, const std::string& spec);

}  // namespace gpuvet::simulator
