#include "harness/accept/node_results.hpp"

#include "harness/accept/job_output.hpp"
#include "harness/base/calendar.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/check_name.hpp"
#include "harness/record/drain_reason.hpp"
#include "harness/record/remember.hpp"
#include "harness/report/files.hpp"
#include "harness/results/fault_stories.hpp"
#include "harness/results/summary.hpp"

namespace gpuvet {
namespace {

const NodeResult* final_earlier_result(const std::string& node, const AcceptancePlan& plan) {
  const auto earlier = plan.earlier.find(node);
  if (earlier == plan.earlier.end()) return nullptr;
  const auto verdict = earlier->second.verdict;
  return verdict == Status::pass || verdict == Status::fail ? &earlier->second : nullptr;
}

std::optional<Report> own_report_of(const std::string& node, const std::string& job,
                                    const AcceptancePlan& plan) {
  return job_output_in(folder_of_node(plan.options.out, node), node, job).report;
}

Look look_of_result(const NodeResult& result, const Report* report) {
  if (report != nullptr && result.verdict != Status::skip) {
    auto look = look_of(*report);
    if (look.verdict == Status::pass && result.verdict == Status::inconclusive)
      look.verdict = Status::inconclusive;
    return look;
  }
  Look look{.verdict = result.verdict == Status::skip ? Status::inconclusive : result.verdict};
  if (result.verdict == Status::fail) look.faults = mapped(filtered(result.findings, is_fault), fault_of);
  for (auto& fault : look.faults) fault.check.clear();
  return look;
}

void make_record_from_reports(NodeRecord& record, const AcceptancePlan& plan, Journal& journal) {
  const auto* earlier = final_earlier_result(record.node, plan);
  if (earlier == nullptr) return;
  auto& test = journal.tests[record.node];
  const auto report = own_report_of(record.node, earlier->job, plan);
  auto look = look_of_result(*earlier, report ? &*report : nullptr);
  record.rules = look.rules = test.rules;
  record.is_simulated = earlier->simulated;
  learn(record, look, seconds_since_epoch(earlier->started).value_or(0));
  test.learned_job = earlier->job;
  // Such a folder does not say whether the node has been drained, repaired and resumed since.
  for (auto& fault : record.faults) fault.is_confirmed = !plan.options.patrols();
}

/// The reason that an earlier release gave names only the first fault.
void adopt_drain(NodeRecord& record, const SlurmNode& node) {
  for (const auto& text : parse_drain_reason(is_drained_or_held(node) ? node.reason : "").texts) {
    for (auto& fault : record.faults) {
      if (fault.code != text.codes.front()) continue;
      fault.is_named = true;
      record.drain = {.reason = node.reason, .own_text = text.text};
    }
  }
}

void review(NodeRecord& record, const AcceptancePlan& plan) {
  const auto terms = plan.terms_for(record.node);
  review_faults(record, terms.rules, plan.options.site.rules.for_node(record.node).waivers, terms.today);
}

/// A patrol's results are days old, and it has no other way to learn of a repair than a new test.
void review_for_patrol(NodeRecord& record, const SlurmNode& node, const AcceptancePlan& plan,
                       Journal& journal) {
  const auto was_waived = filtered(record.faults, [](const Fault& fault) { return !fault.waived.empty(); });
  review(record, plan);
  for (auto& fault : record.faults) {
    // It was resumed after it went down in a plain test. A patrol runs no burn-in.
    if (!fault.is_confirmed && fault.burn_in_seconds == any_burn_in) fault.awaits_pass = true;
    const auto is_it = [&](const Fault& other) { return is_same_trouble(fault, other); };
    if (!fault.waived.empty() || !has(was_waived, true, is_it) || fault.needs_pair ||
        fault.burn_in_seconds > 0)
      continue;
    fault.is_confirmed = false;
    journal.held_back.insert(node.name);
  }
  // Another command has found a fault since the patrol's pass.
  if (node.is_out_of_service() && !parse_drain_reason(node.reason).texts.empty()) forget_pass(record);
}

struct ChecksForFault {
  std::vector<std::string> globs;
  std::string advice;
};

constexpr const char* advice_to_give_rules =
    "give the site file with --site, and leave out --only and --skip. If the rule is gone, resume the node "
    "with scontrol";

/// For the reasons of earlier releases, which name no check. Only for the faults that a quick run, or one
/// without the site file, cannot find.
std::optional<ChecksForFault> checks_for_fault(const std::string& code) {
  const std::string in_full = "leave out --level quick, --only and --skip";
  if (code == codes::site_command) return ChecksForFault{{"site"}, advice_to_give_rules};
  if (code == codes::host_requirement)
    return ChecksForFault{{check_names::requirements}, advice_to_give_rules};
  if (code == codes::hardware_memory) return ChecksForFault{{"memory"}, in_full};
  if (code == codes::hardware_compute) return ChecksForFault{{"compute"}, in_full};
  if (is_in_layer_of(code, codes::performance_compute))
    return ChecksForFault{{"compute", "*bandwidth"}, in_full};
  return std::nullopt;
}

std::string why_checks_did_not_pass(const ReasonText& text, const Look& look, bool has_burn_in) {
  for (const auto& wanted : text.checks) {
    const auto& [mode, family] = wanted;
    const auto has_proved_it = [&](const auto& outcome) {
      return outcome.second && std::pair{outcome.first.first, family_of(outcome.first.second)} == wanted;
    };
    if (has(*look.checks, true, has_proved_it) || (has_burn_in && glob_matches(checks_of_a_round, family)))
      continue;
    std::string advice = "leave out --only and --skip, and give a --level that has it";
    if (mode != "host") advice = "give the options that check containers in the mode " + mode;
    if (suite_of(family) == "site" || family == check_names::requirements) advice = advice_to_give_rules;
    return fmt::format("it was drained for what the check {} found, and that check did not run; {}", family,
                       advice);
  }
  return {};
}

/// A burn-in that follows has the checks of the load.
std::string why_reason_still_stands(const std::string& drain_reason, const Report& report,
                                    const AcceptOptions& options) {
  const auto look = look_of(report);
  const bool has_burn_in = options.burn_in.seconds > 0;
  for (const auto& text : parse_drain_reason(drain_reason).texts) {
    if (text.files.profile && options.profile.empty())
      return "it was drained for a speed that missed your profile; give that file with --profile";
    if (text.files.site && !options.names_site_file)
      return "it was drained by the rules of another site file than the hooks'; give that file with --site";
    if (auto why = why_checks_did_not_pass(text, look, has_burn_in); !why.empty()) return why;
    // A job between nodes or a burn-in decides the rest.
    if (!text.checks.empty() || text.needs_pair || text.burn_in_seconds > 0) continue;
    for (const auto& code : text.codes) {
      const auto needed = checks_for_fault(code);
      const auto has_proved_it = [&](const auto& outcome) {
        return outcome.second && any_glob_matches(needed->globs, outcome.first.second);
      };
      if (needed && !has(*look.checks, true, has_proved_it))
        return fmt::format("it was drained for {}, and no check for that ran; {}", code, needed->advice);
    }
  }
  return {};
}

}  // namespace

std::string why_pass_is_too_narrow(const NodeRecord& record, const Report& report,
                                   const AcceptOptions& options) {
  if (!record.reason_before_test) return {};
  if (options.is_retest) return why_reason_still_stands(*record.reason_before_test, report, options);
  // The record has the faults that this folder has found, and knows when a rule is withdrawn.
  const auto of_others = without_text(*record.reason_before_test, record.drain ? record.drain->own_text : "");
  const auto why = why_reason_still_stands(of_others, report, options);
  return why.empty() ? why : why + ". Other options need another --out, or `gpuvet retest`";
}

NodeRecord& recall_record(const SlurmNode& node, const AcceptancePlan& plan, Journal& journal) {
  auto& record = journal.records[node.name];
  record.node = node.name;
  const auto now = std::time(nullptr);
  if (record.known_since == 0) {
    make_record_from_reports(record, plan, journal);
    adopt_drain(record, node);
  }
  if (record.known_since == 0 || record.known_since > now) record.known_since = now;
  note_slurms_view(record, node, now, false);
  if (plan.options.patrols()) {
    review_for_patrol(record, node, plan, journal);
  } else {
    review(record, plan);
  }
  return record;
}

void learn_result(const NodeResult& result, const Report* report, const AcceptancePlan& plan,
                  Journal& journal) {
  auto& test = journal.tests[result.node];
  if (std::exchange(test.learned_job, result.job) == result.job) return;
  test.is_left_queued = false;
  auto& record = journal.records.at(result.node);
  auto look = look_of_result(result, report);
  // Slurm drained the node for it, and only a new test can tell more.
  for (auto& fault : look.faults) fault.is_confirmed = report != nullptr;
  if (const auto* outage = find_by(result.findings, codes::hardware_node_failed, &Finding::code)) {
    std::erase_if(look.faults, [&](const Fault& fault) { return fault.code == outage->code; });
    auto& fault = look.faults.emplace_back(fault_of(*outage));
    fault.burn_in_seconds = std::max(fault.burn_in_seconds, plan.options.burn_in.seconds);
    look.verdict = result.verdict;
  }
  record.rules = look.rules = test.rules;
  look.reservation_start = test.reservation_start;
  if (report != nullptr || result.simulated) record.is_simulated = result.simulated;
  // The node's clock may be wrong, and ours knows between which times the job ran.
  const std::int64_t now = std::time(nullptr);
  learn(record, look,
        std::clamp(seconds_since_epoch(result.started).value_or(now), std::min(test.submitted, now), now));
  review(record, plan);
}

std::optional<NodeResult> standing_result(const SlurmNode& node, const AcceptancePlan& plan,
                                          const Journal& journal) {
  const auto& record = journal.records.at(node.name);
  std::optional<NodeResult> result;
  if (const auto* earlier = final_earlier_result(node.name, plan)) {
    result = *earlier;
  } else if (const auto test = journal.tests.find(node.name); test != journal.tests.end()) {
    if (const auto report = own_report_of(node.name, test->second.learned_job, plan))
      result = summarise(*report);
  }
  if (!result || result->verdict == Status::inconclusive) return std::nullopt;
  result->is_kept = true;
  // Without a last test, someone has resumed the node in spite of its failure.
  if (result->verdict == Status::fail)
    return record.last_test || !record.faults.empty() ? result : std::nullopt;
  if (node.is_out_of_service() || !has_current_pass(record, node, plan.terms_for(node.name)))
    return std::nullopt;
  return result;
}

void add_what_the_record_knows(NodeResult& result, const NodeRecord& record, const std::string& today) {
  result.faults = fault_stories_of(record);
  const auto faults = open_faults(record, today);
  if (result.verdict != Status::fail && !faults.empty()) {
    auto earlier = mapped(faults, finding_of);
    for (auto& found : earlier) found.message.insert(0, "in an earlier run, ");
    result.verdict = Status::fail;
    result.reason = earlier.front().message;
    result.simulated = result.simulated || record.is_simulated;
    result.findings.insert(result.findings.begin(), earlier.begin(), earlier.end());
  }
  if (result.verdict != Status::pass) return;
  if (record.owes_pair) {
    result.verdict = Status::inconclusive;
    result.reason = "its own checks passed, but not yet a job between nodes; continue with --pairs";
  } else if (lacks_pass_under_load(record)) {
    result.verdict = Status::inconclusive;
    result.reason =
        "it was drained for a fault that shows only under load, and these checks give the GPUs no work";
  }
}

}  // namespace gpuvet
