#include "harness/hooks/health_look.hpp"

#include <unistd.h>

#include <csignal>

#include "harness/base/calendar.hpp"
#include "harness/base/text.hpp"
#include "harness/hooks/inventory.hpp"
#include "harness/judge/drain.hpp"
#include "harness/judge/since_last_check.hpp"
#include "harness/judge/verdict.hpp"
#include "harness/judge/waivers.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/check_name.hpp"
#include "harness/observe/kernel_log.hpp"
#include "harness/record/drain_limit.hpp"
#include "harness/run/supervisor.hpp"

namespace gpuvet {
namespace {

constexpr double longest_health_wait = 10;
/// Slurm kills a health check after 60 s. This leaves the run its five seconds to end in, and time to drain.
constexpr double seconds_to_health_alarm = 39;
/// Without persistence mode, a sound driver has taken 30 s to answer.
constexpr double seconds_for_driver = 35;
/// Fabric Manager and the services that load modules or create MIG instances get this long to start.
constexpr double seconds_to_boot = 600;

bool has_just_booted(const HostPaths& paths) {
  const auto uptime = parse_decimal(split(read_file(paths.uptime()).value_or(""), ' ').front());
  return uptime && *uptime < seconds_to_boot;
}

bool has_trouble(const std::vector<Fault>& faults, const Fault& fault) {
  return has(faults, true, [&](const Fault& other) { return is_same_trouble(fault, other); });
}

/// An idle GPU cools down, raises no Xid and counts no error, so a quiet look would prove nothing.
bool shows_only_under_load(const Fault& fault) {
  if (family_of(fault.check) == check_names::in_use) return true;
  return fault.check == check_names::since_last_check &&
         !is_one_of(fault.code,
                    {codes::network_port_down, codes::network_port_slow, codes::network_adapter_missing});
}

/// An adapter that has vanished also shows as too low a count, or as a PCI device with no RDMA device.
void drop_repeats_of_vanished_adapters(std::vector<Fault>& faults) {
  const auto vanished = filtered(faults, [](const Fault& fault) {
    return fault.code == codes::network_adapter_missing && fault.check == check_names::inventory;
  });
  std::erase_if(faults, [&](const Fault& fault) {
    if (fault.code != codes::network_adapter_missing) return false;
    if (fault.part.kind.empty()) return std::cmp_less_equal(fault.count.value_or(1), vanished.size());
    return fault.part.kind == "device" &&
           has(vanished, fault.part.pci, [](const Fault& one) { return one.part.pci; });
  });
}

class HealthLooker {
 public:
  HealthLooker(RunOptions options, HookState& state, bool remembers, Clock::time_point began,
               Interruption& interruption)
      : options_{std::move(options)},
        state_{state},
        remembers_{remembers},
        began_{began},
        interruption_{interruption} {
    note_known_gpus(options_, state_);
  }

  HealthLook run(double seconds_to_wait) {
    std::signal(SIGALRM, [](int) { kill(getpid(), SIGTERM); });
    alarm(static_cast<unsigned>(std::max(1.0, seconds_left())));
    auto last = look_once();
    const auto first_faults = faults_in(last.report);
    auto seen_before = std::exchange(state_.suspects, {});
    const double pause = std::min(seconds_to_wait, longest_health_wait);
    const bool looks_again = !first_faults.empty() && seconds_left() > pause + (1.2 * last.report.seconds) &&
                             !interruption_.sleep_until(deadline_in(pause));
    if (looks_again) {
      auto second = look_once();
      if (!second.report.interrupted_by) {
        last = second;
        append(seen_before,
               filtered(first_faults, [](const Fault& fault) { return fault.code != codes::runtime_hang; }));
      }
    }
    alarm(0);
    if (last.node && remembers_)
      add_check(last.report, check_names::since_last_check, judge_events(*last.node));
    return concluded(last, first_faults, seen_before);
  }

 private:
  [[nodiscard]] double seconds_left() const { return seconds_to_health_alarm - seconds_since(began_); }

  PassiveLook look_once() {
    auto look =
        look_passively(options_, std::clamp(seconds_left() - 3, 1.0, seconds_for_driver), interruption_);
    if (!look.node) return look;
    const auto inventory =
        judge_inventory(state_.record.parts, state_.gpus_in_slurm, *look.node, !is_booting_);
    // For the checks that are added here.
    if (lacks_a_gpu(*look.node, options_)) distrust_positions(options_.rules.waivers);
    if (is_cpu_node(*look.node) && !inventory.has_problem()) {
      std::erase_if(look.report.checks, [](const CheckResult& check) {
        return has(check.findings, codes::visibility_no_device.code, &Finding::code) ||
               !check.blocked_by.empty();
      });
    }
    add_check(look.report, check_names::inventory, inventory);
    return look;
  }

  [[nodiscard]] bool is_cpu_node(const Snapshot& node) const {
    return node.kernel.shows_bus && node.kernel.gpus.empty() && node.nvml.devices.empty() &&
           !options_.expected_gpus && options_.rules.requirements.gpus.value_or(0) == 0;
  }

  void add_check(Report& report, const std::string& name, const Judgement& verdict) const {
    auto check = verdict.result();
    check.name = name;
    waive(check, options_.rules.waivers, local_day());
    if (!any_glob_matches(options_.skipped, name)) report.checks.push_back(check);
    conclude(report, {});
  }

  [[nodiscard]] Fault fault_for_record(const Finding& found) const {
    auto fault = fault_of(found);
    fault.is_from_hook = true;
    fault.needs_load = shows_only_under_load(fault);
    return fault;
  }

  [[nodiscard]] std::vector<Fault> faults_in(const Report& report) const {
    std::vector<Fault> faults;
    for (const auto& found : errors_in(report)) {
      const bool is_hang = found.code == codes::runtime_hang;
      // The first call into the driver after a boot is the slowest. A site's own check may hang by itself.
      if (is_hang && (is_booting_ || suite_of(found.found_by) == "site")) continue;
      if (calls_for_drain(found) && !(is_booting_ && may_pass_after_boot(found)))
        faults.push_back(fault_for_record(found));
    }
    return faults;
  }

  Judgement judge_events(const Snapshot& node) {
    Judgement verdict;
    if (const auto news = read_kernel_log(options_.paths, state_.next_message.value_or(0))) {
      // What was in the log before the first call may be months old.
      if (state_.next_message) verdict.add(judge_logged_xids(news->xids, node));
      state_.next_message = news->next_message;
    }
    // Ports train and retrain while the node starts.
    if (node.cut_short || !node.nvml.library.works() || !node.network.gap.empty() || is_booting_)
      return verdict;
    has_compared_ = true;
    const auto now = std::time(nullptr);
    if (!state_.slowed_ports.empty()) state_.slowed_ports = ports_before_slowing(state_);
    verdict.add(judge_slowed_ports(state_.slowed_ports, node));
    if (state_.look) verdict.add(judge_since_look(*state_.look, node, now));
    state_.look = look_to_keep(state_.look, node, now);
    return verdict;
  }

  HealthLook concluded(const PassiveLook& last, const std::vector<Fault>& first_faults,
                       const std::vector<Fault>& seen_before) {
    HealthLook result{last.report, look_of(last.report), why_no_pass(last.report)};
    auto& look = result.look;
    look.is_of_hook = true;
    look.faults.clear();
    if (last.node) look.parts = working_parts_of(*last.node);
    for (auto fault : faults_in(last.report)) {
      const bool is_hang = fault.code == codes::runtime_hang;
      const bool was_seen =
          is_hang ? has(seen_before, fault.code, &Fault::code) : has_trouble(seen_before, fault);
      const bool is_confirmed =
          was_seen || fault.check == check_names::since_last_check || is_reported_by_driver(fault);
      if (!is_confirmed || is_hang) state_.suspects.push_back(fault);
      if (is_confirmed && is_hang) fault.message += ", in two health checks in a row";
      if (is_confirmed) look.faults.push_back(fault);
    }
    drop_repeats_of_vanished_adapters(look.faults);
    for (const auto& found : last.report.findings) {
      if (!found.waived.empty() && is_fault(found)) look.faults.push_back(fault_for_record(found));
    }

    // A check that failed a moment ago has proved nothing.
    auto outcomes = std::make_shared<CheckOutcomes>(*look.checks);
    for (const auto& fault : first_faults) (*outcomes)[{fault.mode, fault.check}] = false;
    if (!has_compared_) (*outcomes)[{"host", check_names::since_last_check}] = false;
    look.checks = outcomes;
    if (!first_faults.empty() || is_booting_ || look.verdict != Status::pass)
      look.verdict = Status::inconclusive;
    if (has(look.faults, "", &Fault::waived)) look.verdict = Status::fail;
    return result;
  }

  RunOptions options_;
  HookState& state_;
  bool remembers_;
  Clock::time_point began_;
  Interruption& interruption_;
  bool is_booting_ = has_just_booted(options_.paths);
  /// The ports and counters were judged against the earlier look.
  bool has_compared_ = false;
};

}  // namespace

HealthLook look_at_health(const RunOptions& options, double seconds_to_wait, HookState& state, bool remembers,
                          Clock::time_point began, Interruption& interruption) {
  return HealthLooker{options, state, remembers, began, interruption}.run(seconds_to_wait);
}

}  // namespace gpuvet
