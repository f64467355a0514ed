// The roles in which gpuvet starts itself as a child process.
#pragma once

#include <string_view>

namespace gpuvet {

/// Runs `gpuvet helper ROLE`, by which the program starts itself. This is no interface for users.
int run_helper(std::string_view role);

}  // namespace gpuvet
