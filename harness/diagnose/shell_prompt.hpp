// Where a table ends in text that was copied from a terminal.
#pragma once

#include <string_view>

#include "harness/base/pattern.hpp"

namespace gpuvet {

/// Whether the line has a shell's prompt, or the `+` of `set -x`, and then a command.
inline bool has_shell_prompt(std::string_view line) {
  static const Pattern command{R"((?:^|[ \]~/]|@\S+)[$#+] [a-z./])"};
  return command.in(line);
}

}  // namespace gpuvet
