// What lets Podman and Enroot give a container the simulated driver: a CDI spec, and Enroot's configuration.
#pragma once

#include "harness/base/environment.hpp"
#include "harness/base/files.hpp"
#include "simulator/node/state.hpp"

namespace gpuvet::simulator {

/// Writes them into the node's tree, and gives the variables that point the runtimes there.
Environment write_runtime_settings(const State& state, const fs::path& folder, const fs::path& parts);

}  // namespace gpuvet::simulator
