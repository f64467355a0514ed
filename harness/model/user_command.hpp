// The command that `gpuvet teardown` interrupts.
#pragma once

#include <csignal>

#include "harness/base/wire.hpp"

namespace gpuvet {

/// The user's own program, and how to interrupt it.
struct UserCommand {
  /// Some programs' memory never stops changing.
  static constexpr double longest_unsteady_seconds = 30;

  std::vector<std::string> words;
  int signal = SIGINT;
  /// How long its GPU memory must stay the same before it gets the signal.
  double seconds_to_steady = 2;
  /// Slurm's default KillWait.
  double grace_seconds = 30;

  /// From its first hold on a GPU to the end of the experiment.
  [[nodiscard]] double longest_seconds() const {
    return seconds_to_steady + longest_unsteady_seconds + grace_seconds;
  }
};
GPUVET_WIRE(UserCommand, words, signal, seconds_to_steady, grace_seconds)

}  // namespace gpuvet
