// How one of the site file's commands ended.
#pragma once

#include <optional>
#include <string>

namespace gpuvet {

struct CommandOutcome {
  /// "exited with status 3". Empty after status 0, and if the time ran out.
  std::string failure;
  /// In seconds.
  std::optional<double> timed_out_after;
  /// Both streams: the start and the end, if they were very long.
  std::string output;
};

}  // namespace gpuvet
