// Notices that the run was suspended, so that no GPU is blamed for the lost time.
#pragma once

#include <sys/types.h>

#include <set>

#include "harness/base/clock.hpp"

namespace gpuvet {

/// Notices when time passes without the chance to work, as under `scontrol suspend`, SIGSTOP or a debugger. A
/// deadline that is missed then says nothing about a GPU.
class PauseWatch {
 public:
  /// To be called every few milliseconds while there is work. Gives how long this process was away, if that
  /// was long.
  Clock::duration time_away();
  /// Whether a descendant of `root` is stopped, and has been for a while: we stop them ourselves before we
  /// kill them.
  bool sees_stopped_process(pid_t root);
  /// Work begins after a time without any.
  void restart() { last_awake_ = last_look_ = Clock::now(); }

 private:
  Clock::time_point last_awake_ = Clock::now();
  Clock::time_point last_look_ = Clock::now();
  std::set<pid_t> stopped_;
};

}  // namespace gpuvet
