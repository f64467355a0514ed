#include "harness/judge/speeds.hpp"

#include <fmt/format.h>

#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/judge/floors.hpp"
#include "harness/judge/judgement.hpp"
#include "harness/judge/load.hpp"
#include "harness/judge/slow_pairs.hpp"
#include "harness/judge/speed_limits.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/figures.hpp"
#include "harness/model/thresholds.hpp"

namespace gpuvet {
namespace {

std::string timed_part_of(const Timed& check) {
  if (check.adapter) return fmt::format("on {}, ", check.adapter->label());
  if (check.gpus.size() == 2)
    return fmt::format("from {} to {}, ", check.gpus.front().label, check.gpus.back().label);
  return check.gpus.empty() ? "" : fmt::format("on {}, ", check.gpus.front().label);
}

std::string speed_as_seen(const Measurement& figure) {
  return fmt::format("{} is {}", describe_figure(figure.name, figure.conditions),
                     describe_rate(figure.value, figure.unit));
}

std::string account_of_speed(const Measurement& figure) {
  const auto seen = speed_as_seen(figure);
  if (figure.judged_by.empty()) return seen + ", not judged for lack of a profile or a sibling";
  if (figure.judged_by == judged_by_hardware)
    return fmt::format("{}, where such hardware gives at least {}", seen,
                       describe_rate(*figure.min, figure.unit));
  return fmt::format("{}, {} of the {}{} {}", seen, describe_share(figure.value, *figure.expected),
                     figure.judged_by, figure.judged_by == "siblings" ? "'" : "'s",
                     describe_rate(*figure.expected, figure.unit));
}

Finding slowness_of(const Measurement& figure, const Timed& check, const std::string& account) {
  auto slow = finding(figure_kind(figure.name)->finding_when_slow, timed_part_of(check) + account);
  if (!check.gpus.empty()) slow.on(check.gpus.front());
  if (check.gpus.size() == 2) slow.subject.peer = check.gpus.back();
  if (check.adapter) slow.subject = {.part = part_of_adapter(*check.adapter), .port = check.adapter->port};
  return slow;
}

Judgement only_a_warning(Finding slow, const char* advice) {
  slow.advising(Action::fix_config, advice);
  return Judgement{}.warn(slow);
}

/// Whether a slow figure would pass at the clock that the GPU should have.
bool is_explained_by_clock(const SpeedLimit& limit, const Timed& check) {
  const Measurement& figure = limit.figure;
  const double percent = value_in(check.result, low_clock_of_figure(figure.name));
  if (percent > 0) return 100 * figure.value / percent >= figure.min.value_or(0);
  // A clock that is far lower, and has no such measurement, has a reason such as heat.
  return limit.has_lower_clock && figure.value >= least_share_of_published * limit.best;
}

/// For a figure below its `min`.
Judgement judge_slow_figure(const SpeedLimit& limit, const Timed& check, const SpeedReferences& references) {
  const Measurement& figure = limit.figure;
  auto slow = slowness_of(figure, check, account_of_speed(figure));
  if (figure.judged_by == "profile" && !limit.listed->source.empty())
    slow.quoting({"the profile", 0, limit.listed->source});

  const bool is_sites_own_figure = limit.listed && !limit.listed->is_shipped;
  if (is_vgpu_model(check.model) && !is_sites_own_figure)
    return only_a_warning(slow,
                          "A vGPU shares its card with other virtual machines. Measure it again later.");
  if (check.settings.is_virtual.is_set() && is_over_pcie(figure.conditions) && !is_sites_own_figure &&
      figure.value >= least_share_of_best_pcie_path * limit.best &&
      figure.value >= least_share_of_expected_in_guest * figure.expected.value_or(0)) {
    return only_a_warning(
        slow,
        "A virtual machine cannot see the host's PCIe switches, and one of them may be slower. "
        "Compare it with another of its type, or give the usual figure with `gpuvet run --profile FILE`.");
  }
  if (references.shares_gpus)
    return Judgement{}.cannot_tell(slow.message + "; the GPU is shared, so another job may be using it");
  if (references.shares_node && is_over_pcie(figure.conditions))
    return Judgement{}.cannot_tell(slow.message +
                                   "; jobs on the node's other GPUs may be using the same path");

  if (figure.judged_by == "host") {
    slow.advising(Action::fix_config,
                  "The node is not at fault. Use another mode, or compare the image's NCCL and the "
                  "container's limits with the host's.");
  } else if (is_explained_by_clock(limit, check)) {
    slow = finding(codes::hardware_clock_low, "{}, because its clock is only {:.0f} MHz", slow.message,
                   value_in(check.result, clock_of_figure(figure.name)))
               .on(check.gpus.front());
  } else if (check.settings.has_c2c.is_set() && is_over_pcie(figure.conditions) && !check.adapter) {
    slow.advising(
        Action::repair,
        "These copies go over NVLink-C2C, not over PCIe. Look at that link with `nvidia-smi c2c -s`. "
        "If it is still slow after a reboot, have the module serviced.");
  }
  return Judgement{}.fail(slow);
}

Judgement judge_figure(const SpeedLimit& limit, const Timed& check, const SpeedReferences& references) {
  const Measurement& figure = limit.figure;
  const auto& listed = limit.listed;
  if (listed && listed->min > 0 && figure.value > most_times_expected * listed->expected) {
    return Judgement{}.cannot_tell(
        fmt::format("{}, where the profile expects only {}; is that figure in another unit?",
                    speed_as_seen(figure), describe_rate(listed->expected, figure.unit)));
  }
  if (figure.value < figure.min.value_or(0)) return judge_slow_figure(limit, check, references);
  // The median is no yardstick if most are slow.
  if (figure.judged_by == "siblings" && 3 * figure.value < limit.best) {
    return Judgement{}.cannot_tell(fmt::format("{}{}, like most, but the fastest has {}",
                                               timed_part_of(check), speed_as_seen(figure),
                                               describe_rate(limit.best, figure.unit)));
  }
  if (is_poor_all_reduce_over_pcie(figure)) {
    return only_a_warning(
        slowness_of(figure, check,
                    fmt::format("{}, {} of what the slowest PCIe link can carry", speed_as_seen(figure),
                                describe_share(figure.value, *figure.expected))),
        "That is usual where GPUs have no peer access, or lie on two sockets; see `nvidia-smi topo -m`. If "
        "it is usual at your site, make a profile with `gpuvet profile`.");
  }
  if (!listed || figure.value >= listed->warn_below || figure.judged_by == "host") return {};
  auto slow = slowness_of(figure, check,
                          fmt::format("{}, {} of the profile's {}", speed_as_seen(figure),
                                      describe_share(figure.value, listed->expected),
                                      describe_rate(listed->expected, figure.unit)));
  if (!listed->source.empty()) slow.quoting({"the profile", 0, listed->source});
  return only_a_warning(
      slow,
      "Watch this speed, and compare it with your other nodes. If it is usual at your site, make "
      "a profile with `gpuvet profile`.");
}

/// A GPU whose slot has a lower generation or fewer lanes has no sibling on the same path. Cards may be
/// fitted that way, but the GPUs of one baseboard all have the same link.
Judgement judge_speed_of_slot(const Measurement& figure, const Timed& check, const std::vector<Timed>& checks,
                              const SpeedReferences& references) {
  if (check.gpus.size() != 1 || check.adapter || !is_over_pcie(figure.conditions) || !figure.expected)
    return {};
  const auto link_of = [](const Measurement& one) { return split(one.conditions.topology, ',').front(); };
  for (const auto& other : checks) {
    if (other.result.status != Status::pass || other.model != check.model) continue;
    const auto* faster = counterpart_of(figure, other.result);
    if (faster == nullptr || link_of(*faster) == link_of(figure) || faster->expected <= figure.expected ||
        figure.value >= least_share_of_best_pcie_path * faster->value)
      continue;
    const auto slow = slowness_of(
        figure, check,
        fmt::format("{}, where {} has {} over {}", speed_as_seen(figure), other.gpus.front().label,
                    describe_rate(faster->value, faster->unit), link_of(*faster)));
    if (profile_of(check.model, references.profiles).switch_links > 0) return Judgement{}.fail(slow);
    return only_a_warning(slow,
                          "If the slots should be alike, look at their generation and lanes in the BIOS.");
  }
  return {};
}

/// A failure outranks "inconclusive", which outranks a warning. Among equals the first stays.
void keep_worse(CheckResult& worst, const Judgement& next) {
  const auto rank_of = [](const CheckResult& one) {
    return std::pair{badness_of(one.status), !one.findings.empty()};
  };
  if (rank_of(next.result()) > rank_of(worst)) worst = next.result();
}

CheckResult judge_timed_check(const Timed& check, const std::vector<Timed>& checks,
                              const SpeedReferences& references) {
  auto result = check.result;
  if (result.status != Status::pass) return result;
  CheckResult worst{.status = Status::pass};
  for (auto& figure : result.measurements) {
    if (figure_kind(figure.name) == nullptr) continue;
    const auto limit = limit_of(figure, check, checks, references);
    keep_worse(worst, judge_figure(limit, check, references));
    keep_worse(worst, judge_speed_of_slot(figure, check, checks, references));
    figure = limit.figure;
    if (is_peak(figure, result))
      result.reason += (result.reason.empty() ? "" : "; ") + account_of_speed(figure);
  }
  result.status = worst.status;
  if (worst.status != Status::pass) result.reason = worst.reason;
  append(result.findings, worst.findings);
  return result;
}

}  // namespace

std::vector<CheckResult> judge_speeds(const std::vector<Timed>& checks, const SpeedReferences& references) {
  auto results =
      mapped(checks, [&](const Timed& check) { return judge_timed_check(check, checks, references); });
  name_common_causes(checks, results);
  return results;
}

CheckResult better_of(const CheckResult& first, CheckResult second) {
  if (second.status != Status::pass) return second;
  std::vector<std::string> earlier_clocks;
  for (auto& measurement : second.measurements) {
    const auto* earlier = counterpart_of(measurement, first);
    if (earlier == nullptr || measurement.unit == "MHz" || earlier->value <= measurement.value) continue;
    measurement.value = earlier->value;
    if (is_peak(*earlier, first)) earlier_clocks.push_back(clock_of_figure(measurement.name));
  }
  // A clock stays with its figure.
  for (auto& measurement : second.measurements) {
    const auto* earlier = counterpart_of(measurement, first);
    if (earlier != nullptr && has(earlier_clocks, measurement.name)) measurement.value = earlier->value;
  }
  second.seconds += first.seconds;
  second.reason += "; measured again, alone";
  return second;
}

}  // namespace gpuvet
