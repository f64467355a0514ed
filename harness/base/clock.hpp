// Deadlines and waiting.
#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

namespace gpuvet {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;

inline Deadline deadline_in(double seconds) {
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>{seconds});
}

inline bool has_passed(Deadline deadline) { return Clock::now() >= deadline; }

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>{Clock::now() - start}.count();
}

/// Seconds between two questions to a shared service: few at first, more the longer the wait has lasted.
inline double polling_pause(Clock::time_point start) {
  return std::clamp(seconds_since(start) / 20, 0.25, 10.0);
}

/// Polls `condition`, which is asked at least once, and tells whether it held in time.
template <typename Condition>
bool poll_until(Deadline deadline, Condition condition,
                std::chrono::milliseconds interval = std::chrono::milliseconds{2}) {
  for (;;) {
    // Read the clock first, so that a stall of this process cannot cost the condition its last chance.
    const bool late = has_passed(deadline);
    if (condition()) return true;
    if (late) return false;
    std::this_thread::sleep_for(interval);
  }
}

}  // namespace gpuvet
