#include "harness/hooks/health_check.hpp"

#include <syslog.h>

#include <random>

#include "harness/base/calendar.hpp"
#include "harness/base/text.hpp"
#include "harness/hooks/health_look.hpp"
#include "harness/hooks/inventory.hpp"
#include "harness/hooks/state_folder.hpp"
#include "harness/judge/drain.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/check_name.hpp"
#include "harness/record/drain_reason.hpp"
#include "harness/record/remember.hpp"
#include "harness/record/service.hpp"

namespace gpuvet {
namespace {

/// For hooks that drained at the same moment and all undid it.
constexpr double seconds_to_try_draining = 5;
constexpr double longest_backoff = 1.5;

Finding waived_finding_of(const Fault& fault) {
  auto found = finding_of(fault);
  found.severity = Severity::warning;
  found.waived = fault.waived;
  found.waived_until = fault.waived_until;
  return found;
}

class HealthCheck {
 public:
  HealthCheck(const RunOptions& options, const HealthOptions& health, NodeControl& slurm,
              Interruption& interruption, const HookLog& log)
      : options_{options}, health_{health}, slurm_{slurm}, interruption_{interruption}, log_{log} {}

  HealthOutcome run() {
    const auto began = Clock::now();
    if (!health_.state_folder.empty()) attempt("going on without --state", [&] { recall(); });
    record_.node = node_name_in_slurm();
    record_.is_simulated = health_.is_simulated;
    state_.is_used_to_drain = state_.is_used_to_drain || health_.drains;
    apply_rules();
    if (has_business_with_slurm() || wants_gres() || may_be_drained_by_gpuvet()) ask_slurm();

    auto seen = look_at_health(options_, health_.seconds_to_wait, state_, remembers_, began, interruption_);
    seen.look.rules = record_.rules;
    if (!doubt_.empty() && seen.look.verdict == Status::pass) seen.look.verdict = Status::inconclusive;
    excuse(seen.look);
    learn(record_, seen.look, std::time(nullptr));

    HealthOutcome outcome;
    if (has_business_with_slurm() || has_note_of_reboot_) outcome.has_missed_drain = !settle();
    // The command that found a quoted fault has reported it.
    const auto is_own = [](const Fault& fault) { return !fault.is_quoted(); };
    const auto open = filtered(open_faults(record_, today_), is_own);
    const auto draining = filtered(faults_that_drain(record_, today_), is_own);
    // Whoever calls us without --drain does the draining, and we would never learn of the repair.
    if (!state_.is_used_to_drain) close_faults(record_, &Fault::needs_load, std::time(nullptr), "reported");
    attempt("the state was not saved", [&] { save(); });
    outcome.verdict = verdict_from(seen, open, draining);
    return outcome;
  }

 private:
  /// What was asked for and not done keeps the result from being a pass.
  bool attempt(const std::string& consequence, const std::function<void()>& work) {
    try {
      work();
      return true;
    } catch (const std::runtime_error& error) {
      doubt(LOG_ERR, consequence + ": " + error.what());
      return false;
    }
  }

  void doubt(int priority, const std::string& line) {
    log_(priority, line);
    if (doubt_.empty()) doubt_ = split(line, ':').front();
  }

  void recall() {
    folder_.emplace(health_.state_folder, node_name_in_slurm(), health_.is_simulated);
    if (!folder_->lock()) throw std::runtime_error{"another health check is using it"};
    state_ = folder_->read([&](const std::string& warning) { doubt(LOG_WARNING, warning); });
    remembers_ = true;
    const auto boot = trim(read_file(options_.paths.boot_id()).value_or(""));
    const bool is_first_call = record_.boot.empty() && record_.parts.empty();
    if (record_.boot == boot) return;
    note_boot(record_, boot);
    if (is_first_call) return;
    state_.slowed_ports = ports_before_slowing(state_);
    state_.look.reset();
    state_.suspects.clear();
    if (state_.next_message) state_.next_message = 0;
    // A boot mends many faults, and a look right after it cannot yet tell.
    for (auto& fault : record_.faults) fault.is_confirmed = fault.is_confirmed && fault.needs_load;
  }

  void save() {
    // A call that has no lock leaves a note only if it has something to say.
    if (folder_ && (remembers_ || !record_.faults.empty())) folder_->write(state_);
  }

  void apply_rules() {
    if (!health_.trouble_with_rules.empty()) {
      doubt(LOG_ERR, "the site file was NOT applied: " + health_.trouble_with_rules);
      return;
    }
    state_.max_drained_percent = health_.max_drained_percent;
    review_faults(record_, fingerprint_of(options_.rules, "", today_), options_.rules.waivers, today_);
  }

  [[nodiscard]] bool has_business_with_slurm() const {
    if (!health_.drains && !health_.resumes) return false;
    return record_.drain || record_.drain_to_make || has(record_.faults, true, &Fault::was_named) ||
           !faults_that_drain(record_, today_).empty();
  }

  [[nodiscard]] bool may_be_drained_by_gpuvet() const {
    if (!health_.drains) return false;
    try {
      return contains(slurm_.reasons_of(record_.node), own_reason_mark);
    } catch (const std::runtime_error&) {
      return false;  // A busy controller is no reason to doubt a healthy node.
    }
  }

  /// A node that has lost a GPU before its first health check is known only to Slurm.
  [[nodiscard]] bool wants_gres() const {
    return health_.drains && remembers_ && record_.parts.empty() && !state_.gpus_in_slurm &&
           !options_.expected_gpus && !options_.rules.requirements.gpus;
  }

  /// Nothing if Slurm does not answer. That is said when it matters, by settle().
  std::optional<SlurmNode> ask_slurm() {
    try {
      const auto nodes = slurm_.nodes(record_.node);
      if (!nodes.contains(record_.node)) return std::nullopt;
      const auto& node = nodes.at(record_.node);
      if (state_.gpus_in_slurm || wants_gres()) state_.gpus_in_slurm = node.nvidia_gpus;
      has_note_of_reboot_ = health_.drains && without_notes_of_reboot(node.reason) != node.reason;
      const auto faults_before = record_.faults;
      note_slurms_view(record_, node, std::time(nullptr), true);
      forget_overruled_ports(state_, faults_before);
      return node;
    } catch (const std::runtime_error&) {
      return std::nullopt;
    }
  }

  void excuse(Look& look) {
    // Without the site file, a fault keeps the waiver that it had, unless it has grown.
    for (auto& fault : look.faults) {
      const auto* known =
          find_by(record_.faults, true, [&](const Fault& other) { return is_same_trouble(fault, other); });
      if (known == nullptr || health_.trouble_with_rules.empty()) continue;
      if (fault.action != known->action || fault.count > known->count) continue;
      fault.waived = known->waived;
      fault.waived_until = known->waived_until;
    }
    // People pull cables and restart switches while a node is out of service for their work.
    const auto is_flap = [](const Fault& fault) { return fault.code == codes::network_link_errors; };
    if (!health_.drains || !has(look.faults, true, is_flap)) return;
    const auto node = ask_slurm();
    if (node &&
        (node->is("MAINTENANCE") || (node->is("IDLE") && node->is_out_of_service() && !record_.drain)))
      std::erase_if(look.faults, is_flap);
  }

  /// Tells whether the node is as its faults call for.
  bool settle() {
    std::vector<NodeCase> cases{{.record = &record_,
                                 .terms = {.now = std::time(nullptr),
                                           .today = today_,
                                           .rules = record_.rules,
                                           .max_drained_percent = state_.max_drained_percent,
                                           .may_drain = health_.drains,
                                           .is_hook = true,
                                           .may_resume = health_.resumes}}};
    const auto faults = faults_that_drain(record_, today_);
    const bool is_to_drain = health_.drains && !faults.empty();
    const auto deadline = deadline_in(seconds_to_try_draining);
    const auto back_off = [&] {
      std::random_device random;
      const double pause = std::uniform_real_distribution{0.0, longest_backoff}(random);
      return !has_passed(deadline) && !interruption_.sleep_until(deadline_in(pause));
    };
    const bool was_answered =
        attempt(is_to_drain ? "the node was NOT drained for `" + describe_faults(faults) + "`"
                            : "the node was not resumed",
                [&] {
                  try {
                    NodeService{slurm_, [&] { save(); }, back_off}.settle(cases);
                  } catch (const std::system_error&) {
                    return;  // run() tries to save again, and says so.
                  }
                });

    const auto& done = cases.front();
    const auto reason = record_.drain ? record_.drain->reason : "";
    if (done.was_drained && record_.drain)
      log_(LOG_WARNING, fmt::format("drained {}: {}", record_.node, reason));
    if (done.was_reworded && !done.was_drained)
      log_(LOG_WARNING, fmt::format("{} stays drained, now with the reason: {}", record_.node, reason));
    if (!done.held_for.empty())
      log_(LOG_WARNING,
           fmt::format("{} stays out of service after its reboot: {}", record_.node, done.held_for));
    if (done.was_resumed)
      log_(LOG_NOTICE, fmt::format("resumed {}, which has passed two health checks in a row", record_.node));
    if (!done.held_back.empty()) log_(LOG_CRIT, done.held_back);
    if (was_answered && !done.is_in_slurm)
      doubt(LOG_ERR, "the node was NOT drained: Slurm has no node " + record_.node);
    return !is_to_drain || (was_answered && done.is_in_slurm && done.held_back.empty());
  }

  [[nodiscard]] HookVerdict verdict_from(const HealthLook& seen, const std::vector<Fault>& open,
                                         const std::vector<Fault>& draining) const {
    HookVerdict verdict{mapped(draining, finding_of), seen.why_unknown, seen.report};
    if (verdict.why_unknown.empty()) verdict.why_unknown = doubt_;
    if (verdict.why_unknown.empty() && !open.empty())
      verdict.why_unknown =
          fmt::format("no check has cleared {} yet: {}", open.front().code, open.front().message);
    if (!draining.empty()) verdict.why_unknown.clear();

    auto& report = verdict.report;
    const auto is_among = [](const std::vector<Fault>& faults, const Finding& found) {
      return has(faults, true, [seen_fault = fault_of(found)](const Fault& fault) {
        return is_same_trouble(fault, seen_fault);
      });
    };
    // What was not confirmed is no fault of the node, in the metrics and in the history.
    std::erase_if(report.findings,
                  [&](const Finding& found) { return calls_for_drain(found) && !is_among(draining, found); });
    for (const auto& found : verdict.faults) {
      if (!is_among(mapped(report.findings, fault_of), found))
        report.findings.insert(report.findings.begin(), found);
    }
    // An Xid is found only once, and `status` goes on listing its waiver.
    for (const auto& fault : record_.faults) {
      if (fault.is_waived(today_) && !is_among(mapped(report.findings, fault_of), finding_of(fault)))
        report.findings.push_back(waived_finding_of(fault));
    }
    CheckResult of_record{
        .name = check_names::record, .status = Status::pass, .reason = "the node's record has no open fault"};
    report.verdict = verdict.why_unknown.empty() ? Status::pass : Status::inconclusive;
    if (!verdict.why_unknown.empty()) report.reason = verdict.why_unknown;
    if (!open.empty() || !remembers_)
      of_record = {.name = check_names::record,
                   .status = Status::skip,
                   .reason = "it cannot vouch for earlier faults"};
    if (!draining.empty()) {
      report.verdict = of_record.status = Status::fail;
      report.reason = of_record.reason = describe_faults(draining);
    }
    report.checks.push_back(of_record);
    return verdict;
  }

  const RunOptions& options_;
  const HealthOptions& health_;
  NodeControl& slurm_;
  Interruption& interruption_;
  const HookLog& log_;
  std::string today_ = local_day();
  std::optional<StateFolder> folder_;
  /// The state was read, and this call will write it.
  bool remembers_ = false;
  bool has_note_of_reboot_ = false;
  HookState state_;
  NodeRecord& record_ = state_.record;
  /// Why the result is no pass, whatever the look shows.
  std::string doubt_;
};

}  // namespace

HealthOutcome check_health(const RunOptions& options, const HealthOptions& health, NodeControl& slurm,
                           Interruption& interruption, const HookLog& log) {
  return HealthCheck{options, health, slurm, interruption, log}.run();
}

}  // namespace gpuvet
