#include "harness/judge/drain_policy.hpp"

#include <fmt/format.h>

#include <cmath>

#include "harness/base/calendar.hpp"
#include "harness/base/text.hpp"

namespace gpuvet {
namespace {

constexpr int passes_to_resume = 2;
constexpr std::size_t drains_that_hold = 3;
constexpr std::int64_t seconds_of_counting_drains = 7 * seconds_per_day;
const std::string retest_note = "retest with gpuvet accept)";

}  // namespace

std::string describe_faults(const std::vector<Finding>& faults) {
  const auto& cause = faults.front();
  const auto more = faults.size() == 1 ? "" : fmt::format(" (and {} more)", faults.size() - 1);
  auto line = printable(fmt::format("{}{}: {:.400}{}", own_reason_mark, cause.code, cause.message, more));
  std::ranges::replace_if(line, [](char letter) { return letter == '"' || letter == '\''; }, '`');
  return trim(line);
}

std::string drain_reason_for(const std::vector<Finding>& faults, bool needs_load, const HookState& state) {
  auto reason = describe_faults(faults);
  if (needs_load) return reason + " (it shows only under load; " + retest_note;
  if (state.drains.size() >= drains_that_hold)
    return fmt::format("{} (drained {} times in 7 days; {}", reason, state.drains.size(), retest_note);
  return reason;
}

bool waits_for_accept(const std::string& reason) { return reason.ends_with(retest_note); }

void note_drain(HookState& state, std::int64_t time) {
  std::erase_if(state.drains, [&](std::int64_t then) { return then < time - seconds_of_counting_drains; });
  state.drains.push_back(time);
}

bool has_earned_resume(const HookState& state) {
  return !state.drain_reason.empty() && !waits_for_accept(state.drain_reason) &&
         state.passes_in_a_row >= passes_to_resume;
}

std::size_t most_drained(std::size_t nodes, double percent) {
  return std::max<std::size_t>(
      1, static_cast<std::size_t>(std::floor(percent * static_cast<double>(nodes) / 100)));
}

}  // namespace gpuvet
