#include "harness/experiments/stopwatch.hpp"

#include <atomic>

#include "harness/base/ranges.hpp"

namespace gpuvet {
namespace {

/// A driver may block the host until queued work has run, so a gate must open by itself in the end.
constexpr std::uint64_t nanoseconds_of_gate = 2'000'000'000;

class ClosedGate {
 public:
  explicit ClosedGate(const PinnedBuffer& flag) : flag_{flag.words().front()} { std::atomic_ref{flag_} = 0; }
  ClosedGate(const ClosedGate&) = delete;
  ClosedGate& operator=(const ClosedGate&) = delete;
  ~ClosedGate() { std::atomic_ref{flag_} = 1; }

  void hold(const Device& device) const {
    device.launch_one_thread(kernels::Gate{&flag_, nanoseconds_of_gate});
  }

 private:
  std::uint64_t& flag_;
};

}  // namespace

Stopwatch::Stopwatch(const Device& device, std::size_t runs_per_lap)
    : device_{device}, runs_per_lap_{runs_per_lap}, gate_{device, sizeof(std::uint64_t)} {}

void Stopwatch::start(const Workload& work, std::size_t laps, const Workload* rival) {
  marks_.clear();
  while (marks_.size() <= laps) marks_.emplace_back(device_);

  const ClosedGate gate{gate_};
  if (rival != nullptr) {
    gate.hold(*rival->device);
    // One run more than the timed stream has, so that its last lap is not left alone.
    for (std::size_t run = 0; run < (laps * runs_per_lap_) + 2; ++run) rival->queue();
  }
  gate.hold(device_);
  // This also brings the ranks of a collective into step.
  work.queue();
  marks_.front().record();
  for (std::size_t lap = 1; lap <= laps; ++lap) {
    for (std::size_t run = 0; run < runs_per_lap_; ++run) work.queue();
    marks_[lap].record();
  }
}

double Stopwatch::seconds_per_run() const {
  std::vector<double> laps;
  for (std::size_t lap = 1; lap < marks_.size(); ++lap)
    laps.push_back(marks_[lap].seconds_since(marks_[lap - 1]));
  const double seconds = median_of(laps) / static_cast<double>(runs_per_lap_);
  if (seconds <= 0) throw std::runtime_error{"the GPU's clock did not move while it was timed"};
  return seconds;
}

double Stopwatch::rate_of(const Workload& work, const Workload* rival, std::size_t laps) {
  const auto finish = [&] {
    device_.synchronize();
    if (rival != nullptr) rival->device->synchronize();
  };
  work.queue();
  if (rival != nullptr) rival->queue();
  finish();
  start(work, laps, rival);
  finish();
  return work.amount / seconds_per_run();
}

}  // namespace gpuvet
