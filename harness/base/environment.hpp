// Environment variables, and the name of this node.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "harness/base/files.hpp"

namespace gpuvet {

using Environment = std::map<std::string, std::string>;

Environment current_environment();
std::optional<std::string> variable(const std::string& name);

/// The first executable of this name on PATH.
std::optional<fs::path> find_program(const std::string& name);

/// Slurm's name for this node, or else the host name.
std::string node_name();

/// Slurm knows a node by its short host name, unless slurmd says otherwise.
std::string node_name_in_slurm();

/// As `uname -r` prints it.
std::string kernel_release();

}  // namespace gpuvet
