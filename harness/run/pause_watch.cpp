#include "harness/run/pause_watch.hpp"

#include <algorithm>
#include <utility>

#include "harness/base/process/proc.hpp"

namespace gpuvet {
namespace {

constexpr std::chrono::milliseconds longest_doze{1500};
constexpr std::chrono::seconds time_between_looks{1};

}  // namespace

Clock::duration PauseWatch::time_away() {
  const auto now = Clock::now();
  const auto away = now - std::exchange(last_awake_, now);
  return away > longest_doze ? away : Clock::duration{};
}

bool PauseWatch::sees_stopped_process(pid_t root) {
  if (Clock::now() - last_look_ < time_between_looks) return false;
  last_look_ = Clock::now();
  const auto before = std::exchange(stopped_, {});
  for (const auto& process : descendants_of(root)) {
    if (process.state == 'T' || process.state == 't') stopped_.insert(process.pid);
  }
  return std::ranges::any_of(stopped_, [&](pid_t pid) { return before.contains(pid); });
}

}  // namespace gpuvet
