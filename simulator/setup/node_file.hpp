#pragma once

#include <memory>
#include <string>

#include "simulator/node/state.hpp"

namespace gpuvet::simulator {

/// A healthy node from a preset's name or a JSON file's path; docs/simulator.md has the format.
/// Throws UsageError.
std::unique_ptr<State> load_node(const std::string& preset_or_file);

bool is_node_file(const std::string& preset_or_file);

}  // namespace gpuvet::simulator
