// Handles the signals that ask a program to stop.
#pragma once

#include <csignal>
#include <optional>
#include <string>

#include "harness/base/clock.hpp"
#include "harness/base/descriptor.hpp"

namespace gpuvet {

/// "SIGINT" for 2.
std::string signal_name(int signal);

/// Turns SIGINT, SIGTERM and SIGHUP into something to poll for. They stay blocked for the rest of the
/// process's life, so that a second one cannot cut the clean-up short.
class Interruption {
 public:
  Interruption();

  /// The first signal that has arrived, if any.
  std::optional<int> signal();
  /// Ends early on a signal, and tells whether one has arrived.
  bool sleep_until(Deadline deadline);
  [[nodiscard]] int descriptor() const { return queue_.get(); }

 private:
  Descriptor queue_;
  std::optional<int> first_;
};

/// Installs a handler for SIGINT and SIGTERM, as an application that cleans up would.
void catch_stop_signals();
/// The signal for which that handler has run, or 0.
int caught_signal();

}  // namespace gpuvet
