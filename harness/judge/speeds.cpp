#include "harness/judge/speeds.hpp"

#include <fmt/format.h>

#include "harness/base/ranges.hpp"
#include "harness/judge/floors.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/figures.hpp"

namespace gpuvet {
namespace {

/// Beyond this, the profile's figure is likelier to be in another unit than the GPU to be so fast.
constexpr double most_times_expected = 4;

/// At the power cap, sound GPUs of one model settle at different clocks. A loss of 15% must still fail.
constexpr double least_share_at_power_cap = 0.86;
/// The clock explains a loss if the work for each clock is at least this share of the sibling's.
constexpr double least_share_per_clock = 0.97;

bool is_arithmetic(const Measurement& figure) { return figure.unit == "TFLOPS"; }

/// The work for each clock, if the check says at which clock it measured the figure.
std::optional<double> per_clock(const Measurement& figure, const CheckResult& check) {
  const auto* clock = find_by(check.measurements, clock_of_figure(figure.name), &Measurement::name);
  return clock != nullptr && clock->value > 0 ? std::optional{figure.value / clock->value} : std::nullopt;
}

class SpeedJudge {
 public:
  SpeedJudge(const std::vector<Timed>& checks, const SpeedReferences& references)
      : checks_{checks}, references_{references} {}

  [[nodiscard]] CheckResult judge(const Timed& check) const {
    auto result = check.result;
    if (result.status != Status::pass) return result;
    const auto profile = profile_of(check.model, references_.profiles);
    std::optional<Problem> problem;
    for (auto& figure : result.measurements) {
      if (figure_kind(figure.name) == nullptr) continue;
      const auto* listed = expectation_for(figure, result, profile);
      if (listed != nullptr && !applies(*listed, figure, check)) listed = nullptr;
      const auto siblings = siblings_of(figure, check);
      set_limit(figure, check, listed, siblings);
      const auto trouble = trouble_with(figure, check, listed, siblings);
      if (trouble && trouble->status == Status::pass) {
        result.findings.push_back(*trouble->finding);
      } else if (trouble &&
                 (!problem || (trouble->status == Status::fail && problem->status != Status::fail))) {
        problem = trouble;
      }
      if (is_peak(figure, result)) result.reason += (result.reason.empty() ? "" : "; ") + account_of(figure);
    }
    if (!problem) return result;
    result.status = problem->status;
    result.reason = problem->reason;
    if (problem->finding) result.findings.push_back(*problem->finding);
    return result;
  }

 private:
  struct Sibling {
    double value = 0;
    std::optional<double> per_clock;
  };

  /// Our own figures assume the default power limit, and no slower port on the way to the CPU.
  static bool applies(const Expectation& listed, const Measurement& figure, const Timed& check) {
    if (!listed.is_shipped) return true;
    if (is_arithmetic(figure)) return !check.settings.has_lowered_power_limit();
    return !is_over_pcie(figure.conditions) || listed.expected <= figure.expected.value_or(listed.expected);
  }

  /// Those that should be as fast as this one, itself included.
  [[nodiscard]] std::vector<Sibling> siblings_of(const Measurement& figure, const Timed& check) const {
    std::vector<Sibling> siblings;
    for (const auto& other : checks_) {
      const auto* counterpart = other.result.status == Status::pass && other.model == check.model
                                    ? counterpart_of(figure, other.result)
                                    : nullptr;
      if (counterpart == nullptr || counterpart->conditions != figure.conditions) continue;
      // So far `expected` is the peak of the path to the CPU.
      if (is_over_pcie(figure.conditions) && counterpart->expected != figure.expected) continue;
      if (is_arithmetic(figure) &&
          other.settings.power_limit_milliwatts != check.settings.power_limit_milliwatts)
        continue;
      siblings.push_back({counterpart->value, per_clock(*counterpart, other.result)});
    }
    return siblings;
  }

  /// A clearly stricter limit counts, since a published figure leaves more room than a sibling does.
  void set_limit(Measurement& figure, const Timed& check, const Expectation* listed,
                 const std::vector<Sibling>& siblings) const {
    const auto raise = [&](double expected, double min, const char* basis) {
      if (min <= 1.01 * figure.min.value_or(0)) return;
      figure.expected = expected;
      figure.min = min;
      figure.judged_by = basis;
    };

    // A profile knows the model better than the floor from its specification does.
    if (listed != nullptr) {
      figure.expected = listed->expected;
      figure.min.reset();
      figure.judged_by.clear();
    }

    const bool is_comparable = is_peak(figure, check.result);
    const auto* on_host = find_by(references_.on_host, check.result.name, &CheckResult::name);
    const auto* counterpart =
        on_host != nullptr && on_host->status == Status::pass ? counterpart_of(figure, *on_host) : nullptr;
    // What the host has passed can only be the container's doing.
    if (counterpart != nullptr && is_comparable)
      return raise(counterpart->value, least_share * counterpart->value, "host");

    if (listed != nullptr) raise(listed->expected, listed->min, "profile");
    // Pairs over PCIe differ in ways that a node cannot always show, so there a profile has the last word.
    const bool is_pcie_pair = check.gpus.size() == 2 && is_over_pcie(figure.conditions);
    if (!is_comparable || (is_pcie_pair && figure.min) || siblings.size() < 2) return;
    // The best, so that a slow majority is found too; over PCIe the median, since some paths may be shorter.
    if (is_over_pcie(figure.conditions)) {
      const double usual = median_of(mapped(siblings, &Sibling::value));
      return raise(usual, least_share * usual, "siblings");
    }
    const auto best = std::ranges::max(siblings, {}, &Sibling::value);
    const auto own = per_clock(figure, check.result);
    const bool cap_explains = has(check.result.measurements, at_power_cap_measurement, &Measurement::name) &&
                              own && best.per_clock && *own >= least_share_per_clock * *best.per_clock;
    raise(best.value, (cap_explains ? least_share_at_power_cap : least_share) * best.value, "siblings");
  }

  /// A problem with the status `pass` is a warning.
  [[nodiscard]] std::optional<Problem> trouble_with(const Measurement& figure, const Timed& check,
                                                    const Expectation* listed,
                                                    const std::vector<Sibling>& siblings) const {
    if (listed != nullptr && listed->min > 0 && figure.value > most_times_expected * listed->expected) {
      return Problem::inconclusive(fmt::format(
          "{} is {}, where the profile expects only {}; is that figure in another unit?",
          describe_figure(figure.name, figure.conditions), describe_rate(figure.value, figure.unit),
          describe_rate(listed->expected, figure.unit)));
    }
    const double best = siblings.empty() ? figure.value : std::ranges::max(mapped(siblings, &Sibling::value));
    if (figure.value >= figure.min.value_or(0)) {
      // The median is no yardstick if most are slow.
      if (figure.judged_by != "siblings" || 3 * figure.value >= best) return std::nullopt;
      return Problem::inconclusive(
          fmt::format("{}{} is {}, like most, but the fastest has {}", part_of(check),
                      describe_figure(figure.name, figure.conditions),
                      describe_rate(figure.value, figure.unit), describe_rate(best, figure.unit)));
    }

    auto slow = finding(figure_kind(figure.name)->finding_when_slow, part_of(check) + account_of(figure));
    if (references_.shares_gpus)
      return Problem::inconclusive(slow.message + "; the GPU is shared, so another job may be using it");
    if (references_.shares_node && is_over_pcie(figure.conditions))
      return Problem::inconclusive(slow.message +
                                   "; jobs on the node's other GPUs may be using the same path");
    if (!check.gpus.empty()) slow.on(check.gpus.front());
    if (check.gpus.size() == 2) slow.subject.peer = check.gpus.back();
    if (check.adapter) slow.subject = {.part = part_of_adapter(*check.adapter), .port = check.adapter->port};
    if (figure.judged_by == "profile" && !listed->source.empty())
      slow.quoting({"the profile", 0, listed->source});
    if (figure.judged_by == "host")
      slow.advising(Action::fix_config,
                    "The node is not at fault. Use another mode, or compare the image's NCCL and the "
                    "container's limits with the host's.");

    const bool is_sites_own_figure = listed != nullptr && !listed->is_shipped;
    if (check.settings.is_virtual.is_set() && is_over_pcie(figure.conditions) && !is_sites_own_figure &&
        figure.value >= least_share * best) {
      slow.severity = Severity::warning;
      return Problem{
          Status::pass, slow.message,
          slow.advising(
              Action::fix_config,
              "A virtual machine cannot see the host's PCIe switches, and one of them may be slower. "
              "Compare it with another of its type, or give the usual figure with --profile.")};
    }
    return Problem::failure(slow);
  }

  static std::string part_of(const Timed& check) {
    if (check.adapter) return fmt::format("on {}, ", check.adapter->label());
    if (check.gpus.size() == 2)
      return fmt::format("from {} to {}, ", check.gpus.front().label, check.gpus.back().label);
    return check.gpus.empty() ? "" : fmt::format("on {}, ", check.gpus.front().label);
  }

  static std::string account_of(const Measurement& figure) {
    const auto seen = fmt::format("{} is {}", describe_figure(figure.name, figure.conditions),
                                  describe_rate(figure.value, figure.unit));
    if (figure.judged_by.empty()) return seen + ", not judged for lack of a profile or a sibling";
    if (figure.judged_by == judged_by_hardware)
      return fmt::format("{}, where such hardware gives at least {}", seen,
                         describe_rate(*figure.min, figure.unit));
    return fmt::format("{}, {} of the {}{} {}", seen, describe_share(figure.value, *figure.expected),
                       figure.judged_by, figure.judged_by == "siblings" ? "'" : "'s",
                       describe_rate(*figure.expected, figure.unit));
  }

  const std::vector<Timed>& checks_;
  const SpeedReferences& references_;
};

/// A GPU that is slow with every peer, or a node on which every pair is, is one fault and not each peer's.
void name_common_causes(const std::vector<Timed>& checks, std::vector<CheckResult>& results) {
  std::vector<std::size_t> pairs;
  for (std::size_t index = 0; index < checks.size(); ++index) {
    if (checks[index].gpus.size() == 2 && checks[index].result.status == Status::pass) pairs.push_back(index);
  }
  const auto are_all_slow = [&](const std::vector<std::size_t>& some, std::size_t least) {
    return some.size() >= least && std::ranges::all_of(some, [&](std::size_t index) {
             return results[index].status == Status::fail;
           });
  };
  const bool is_whole_node = are_all_slow(pairs, 3);
  for (const std::size_t index : pairs) {
    if (results[index].status != Status::fail) continue;
    auto& slow = results[index].findings.back();
    if (is_whole_node) {
      slow.subject = {};
      slow.message = "every pair is slow; " + slow.message;
      continue;
    }
    for (const std::size_t end : {0U, 1U}) {
      const Gpu& gpu = checks[index].gpus[end];
      const auto has_this_end = [&](std::size_t other) {
        return checks[other].gpus[end].label == gpu.label &&
               checks[other].result.measurements.front().conditions ==
                   results[index].measurements.front().conditions;
      };
      if (!are_all_slow(filtered(pairs, has_this_end), 2)) continue;
      slow.subject = {.gpu = gpu};
      slow.message = fmt::format("{} is slow with each of its peers; {}", gpu.label, slow.message);
      break;
    }
  }
}

}  // namespace

std::vector<CheckResult> judge_speeds(const std::vector<Timed>& checks, const SpeedReferences& references) {
  const SpeedJudge judge{checks, references};
  auto results = mapped(checks, [&](const Timed& check) { return judge.judge(check); });
  name_common_causes(checks, results);
  return results;
}

CheckResult better_of(const CheckResult& first, CheckResult second) {
  if (second.status != Status::pass) return second;
  for (auto& measurement : second.measurements) {
    if (const auto* earlier = counterpart_of(measurement, first))
      measurement.value = std::max(measurement.value, earlier->value);
  }
  second.seconds += first.seconds;
  second.reason += "; measured again, alone";
  return second;
}

}  // namespace gpuvet
