// Times work on a GPU with CUDA events.
#pragma once

#include <algorithm>
#include <deque>
#include <functional>

#include "harness/platform/nvidia/device.hpp"

namespace gpuvet {

/// Something that a GPU does again and again.
struct Workload {
  const Device* device = nullptr;
  /// Queues it once.
  std::function<void()> queue;
  /// What one run adds to its figure, before that is divided by the time: gigabytes, or teraoperations.
  double amount = 0;
};

/// Times work with events. A gate holds the streams back until all is queued, so that neither the host's
/// speed nor its stalls count.
class Stopwatch {
 public:
  static constexpr std::size_t usual_laps = 9;

  /// Larger GPUs are faster too, so their memory sets the length of a lap.
  static std::size_t runs_for(std::size_t memory_bytes) {
    return std::clamp<std::size_t>(memory_bytes >> 34U, 1, 4);
  }

  Stopwatch(const Device& device, std::size_t runs_per_lap);
  explicit Stopwatch(const Device& device) : Stopwatch{device, runs_for(device.total_bytes())} {}

  /// Queues one untimed run and the laps, and lets them go. `work` must have run before, since loading a
  /// kernel may wait for the gate. `rival` runs meanwhile on its own device.
  void start(const Workload& work, std::size_t laps = usual_laps, const Workload* rival = nullptr);
  /// The median lap's time for one run. The stream must have finished. Throws if its clock stood still.
  [[nodiscard]] double seconds_per_run() const;

  /// Warms up, starts and waits; gives the work's amount a second.
  double rate_of(const Workload& work, const Workload* rival = nullptr, std::size_t laps = usual_laps);

 private:
  const Device& device_;
  std::size_t runs_per_lap_;
  PinnedBuffer gate_;
  std::deque<Event> marks_;
};

}  // namespace gpuvet
