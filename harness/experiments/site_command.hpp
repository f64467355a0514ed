// Runs one of the site file's commands.
#pragma once

#include <vector>

#include "harness/model/command_outcome.hpp"

namespace gpuvet {

/// Without a shell and without input. The command and its children are killed after `seconds`.
CommandOutcome run_site_command(std::vector<std::string> words, double seconds);

}  // namespace gpuvet
