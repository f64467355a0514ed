#include "harness/accept/burn_in_plan.hpp"

#include "harness/accept/burn_in.hpp"
#include "harness/accept/maintenance.hpp"
#include "harness/base/text.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/model/duration.hpp"
#include "harness/platform/slurm/partitions.hpp"
#include "harness/record/drain_reason.hpp"
#include "harness/report/terminal.hpp"

namespace gpuvet {
namespace {

/// A job that names several partitions may have to fit them all.
std::optional<int> minutes_that_partitions_allow(const AcceptancePlan& plan, const Slurm& slurm) {
  const auto named = split_list(plan.options.site.partition.value_or(""));
  std::optional<int> least;
  for (const auto& [partition, minutes] :
       parse_time_limits(slurm.call({"scontrol", "--all", "show", "partition"}))) {
    const auto is_in_it = [&name = partition](const SlurmNode& node) { return has(node.partitions, name); };
    const bool is_used = named.empty() ? has(plan.to_test, true, is_in_it) : has(named, partition);
    if (is_used) least = std::min(least.value_or(minutes), minutes);
  }
  return least;
}

std::int64_t most_load_to_come(const AcceptancePlan& plan) {
  std::int64_t most = 0;
  for (const auto& [node, seconds] : plan.load_to_come) most = std::max(most, seconds);
  return most;
}

/// To the minute, unless it is short.
std::string describe_estimate(std::int64_t seconds) {
  return describe_duration(seconds < 600 ? seconds : seconds / 60 * 60);
}

void require_room_in(const Reservation& reservation, const AcceptancePlan& plan) {
  const auto until_start = std::max<std::int64_t>(reservation.starts - std::time(nullptr), 0);
  const auto usable = static_cast<std::int64_t>(seconds_usable(reservation)) - until_start;
  const auto needed = plan.burn_in.wall_seconds_for(most_load_to_come(plan));
  if (needed == 0 || needed <= usable) return;
  throw UsageError{fmt::format(
      "the burn-in takes about {} with its checks, and reservation {} has {} left; extend the reservation, "
      "or "
      "shorten --burn-in",
      describe_estimate(needed), reservation.name, describe_estimate(std::max<std::int64_t>(usable, 0)))};
}

/// Hours of load that cannot return the node would be wasted.
void require_length_for(const SlurmNode& node, std::int64_t asked) {
  for (const auto& text : parse_drain_reason(node.is_out_of_service() ? node.reason : "").texts) {
    if (text.burn_in_seconds > asked)
      throw UsageError{fmt::format("{} failed a burn-in of {}, so a shorter one cannot return it to service",
                                   node.name, describe_duration(text.burn_in_seconds))};
  }
}

}  // namespace

void plan_burn_in(AcceptancePlan& plan, const Journal& journal, const std::optional<Reservation>& reservation,
                  const Slurm& slurm) {
  auto& options = plan.options;
  // The jobs of a round that was left open are waited for.
  if (const auto& open = journal.burn_in.open_round)
    options.limits.seconds_running += static_cast<double>(open->seconds);
  if (options.burn_in.seconds == 0) return;

  auto most_minutes = minutes_that_partitions_allow(plan, slurm);
  if (most_minutes) options.minutes = std::min(options.minutes, *most_minutes);
  if (const auto typed = options.burn_in.most_minutes)
    most_minutes = std::min(most_minutes.value_or(*typed), *typed);
  plan.burn_in = schedule_burn_in(options.burn_in, most_minutes);
  options.limits.seconds_running += 60.0 * plan.burn_in.minutes;

  for (const auto& node : plan.to_test) {
    if (options.is_retest) require_length_for(node, options.burn_in.seconds);
    if (node.is_out_of_service() && !plan.may_resume(node)) continue;
    const auto& record = journal.records.at(node.name);
    const bool failure_stands =
        !plan.due.contains(node.name) && record.last_test && !record.last_test->has_passed;
    if (const auto seconds = seconds_of_load_to_come(node.name, plan, journal);
        seconds > 0 && !failure_stands)
      plan.load_to_come[node.name] = seconds;
    for (const auto& fault : record.faults) {
      if (fault.burn_in_seconds > options.burn_in.seconds && plan.load_to_come.contains(node.name))
        plan.troubles.push_back(
            fmt::format("{} failed a burn-in of {}, so this shorter one cannot close its fault {}", node.name,
                        describe_duration(fault.burn_in_seconds), fault.code));
    }
  }
  if (!reservation) return;
  require_room_in(*reservation, plan);
  options.limits.last_moment = deadline_in(seconds_usable(*reservation));
}

std::string describe_burn_in(const AcceptancePlan& plan) {
  const auto& options = plan.options;
  if (options.burn_in.seconds == 0) return {};
  if (plan.load_to_come.empty()) return "Burn-in: no node is left to load.\n";
  double node_hours = 0;
  for (const auto& [node, seconds] : plan.load_to_come) node_hours += static_cast<double>(seconds) / 3600;
  const auto most = most_load_to_come(plan);
  const auto per_round = std::min(most, plan.burn_in.seconds_per_round);
  int decimals = node_hours < 10 ? 2 : 0;
  if (node_hours < 0.1) decimals = 4;
  auto text =
      fmt::format("Burn-in: {} of {} on {} at once, {:.{}f} node-hours under load. It takes about {}.\n",
                  counted(static_cast<std::size_t>(plan.burn_in.rounds_for(most)), "round"),
                  describe_duration(per_round), counted(plan.load_to_come.size(), "node"), node_hours,
                  decimals, describe_estimate(plan.burn_in.wall_seconds_for(most)));
  if (most < options.burn_in.seconds)
    text += fmt::format("That is the rest of {}: the earlier rounds count.\n",
                        describe_duration(options.burn_in.seconds));
  auto words = options_of_round(options.burn_in, per_round);
  append(words, rule_options(options.site, false));
  words.insert(words.begin(), {"gpuvet", "run", "--whole-node"});
  text += printable(fmt::format("Each round is a job of at most {} on each node that has passed: {}",
                                counted(static_cast<std::size_t>(plan.burn_in.minutes), "minute"),
                                shell_line(words))) +
          '\n';
  if (options.burn_in.tests_network && plan.load_to_come.size() > 1)
    text += "Between the rounds, pairs of nodes run a checked all-reduce.\n";
  if (options.reservation.empty())
    text += wrap(
        "Without --reservation, users' jobs can start between the rounds, and the burn-in then waits for "
        "them.",
        "");
  return text;
}

}  // namespace gpuvet
