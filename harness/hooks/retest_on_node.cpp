#include "harness/hooks/retest_on_node.hpp"

#include "harness/base/calendar.hpp"
#include "harness/base/ranges.hpp"
#include "harness/hooks/inventory.hpp"
#include "harness/hooks/state_folder.hpp"
#include "harness/judge/verdict.hpp"
#include "harness/judge/waivers.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/check_name.hpp"
#include "harness/observe/survey.hpp"
#include "harness/record/decide.hpp"
#include "harness/record/drain_reason.hpp"
#include "harness/record/record_files.hpp"
#include "harness/record/remember.hpp"

namespace gpuvet {
namespace {

constexpr const char* check_of_open_faults = "health.open_faults";
constexpr double seconds_to_survey_parts = 60;

/// The parts and the ports' rates that the record knows. What the health check has waived is left out.
CheckResult check_known_parts(const HookState& state, const Snapshot& node, const std::string& today) {
  Judgement verdict;
  if (node.cut_short) return verdict.cannot_tell(node.cut_short->describe()).result();
  auto seen = judge_inventory(state.record.parts, std::nullopt, node, true);
  seen.add(judge_slowed_ports(ports_before_slowing(state), node));
  for (auto found : filtered(seen.result().findings, is_fault)) {
    const auto covers_it = [&](const Fault& known) {
      return known.is_waived(today) && is_same_trouble(known, fault_of(found)) &&
             known.count >= found.subject.count;
    };
    if (has(state.record.faults, true, covers_it)) continue;
    found.remedy +=
        fmt::format(" If you changed this on purpose, delete {}/health.json on the node, and test it again.",
                    usual_state_folder);
    verdict.fail(found);
  }
  return verdict.result();
}

/// Empty if the run has looked for the fault, or if only a health check can.
std::string why_fault_is_untested(const Fault& fault, const Look& look) {
  const auto start = fmt::format("the health check found {}", fault.code);
  if (fault.needs_load && !look.is_under_load)
    return start + ", which shows only under load, and these checks give the GPUs no work";
  const auto family = family_of(fault.check);
  const auto is_its_pass = [&](const auto& outcome) {
    return outcome.second && family_of(outcome.first.second) == family;
  };
  if (!can_be_retested_by_check(fault) || has(*look.checks, true, is_its_pass)) return {};
  return fmt::format(
      "{} with {}, and that check did not run; give the site file with --site, and leave out "
      "--only and --skip. If the rule is gone, resume the node with scontrol",
      start, family);
}

}  // namespace

std::vector<Fault> judge_by_hook_state(Report& report, const HookState& state, const Snapshot& node,
                                       std::vector<Waiver> waivers, const std::string& today) {
  auto parts = check_known_parts(state, node, today);
  parts.name = check_names::inventory;
  if (has(parts.findings, codes::hardware_gpu_missing.code, &Finding::code)) distrust_positions(waivers);
  waive(parts, waivers, today);
  (parts.status == Status::pass ? report.checks_below : report.checks).push_back(parts);

  const auto look = look_of(report);
  const auto faults = filtered(open_faults(state.record, today), [](const Fault& fault) {
    return fault.calls_for_drain && !fault.is_quoted();
  });
  for (const auto& fault : faults) {
    auto found = finding_of(fault);
    const auto why = why_fault_is_untested(fault, look);
    if (why.empty() || waive(found, waivers, today)) continue;
    report.checks.push_back({.name = check_of_open_faults, .status = Status::inconclusive, .reason = why});
    break;
  }
  if (parts.status != Status::pass) report.findings = root_cause_first(report.checks);
  give_verdict(report);
  if (report.verdict == Status::inconclusive)
    report.reason = find_by(report.checks, Status::inconclusive, &CheckResult::status)->reason;
  if (report.verdict != Status::pass) return {};

  auto after = state.record;
  learn(after, look_of(report), 0);
  auto cleared = filtered(faults, [&](const Fault& fault) {
    return fault.needs_load &&
           !has(after.faults, true, [&](const Fault& other) { return is_same_trouble(fault, other); });
  });
  // So `status` and `history` see the pass too, before the next health check.
  for (const auto& name : distinct(mapped(cleared, &Fault::check)))
    report.checks_below.push_back({.name = name, .status = Status::pass});
  append(cleared, filtered(state.record.faults, &Fault::is_quoted));
  return cleared;
}

RetestOnNode::RetestOnNode(std::string state_folder, bool is_simulated,
                           std::function<void(const std::string&)> warn)
    : state_folder_{std::move(state_folder)}, is_simulated_{is_simulated}, warn_{std::move(warn)} {
  if (state_folder_.empty() || !path_exists(state_folder_)) return;
  try {
    state_ = StateFolder{state_folder_, node_name_in_slurm(), is_simulated_}.peek();
  } catch (const std::exception& error) {
    // A retest is the way back for a node whose record is damaged.
    warn_(fmt::format("going on without the health check's record: {:.300}", error.what()));
  }
}

void RetestOnNode::finish(Report& report, const RunOptions& options, Interruption& interruption) const {
  add_quoted_texts(report, state_.record);
  if (report.verdict != Status::pass || (state_.record.parts.empty() && state_.record.faults.empty())) return;
  const auto node = survey_apart({.paths = options.paths, .find_adapters = true, .is_passive = true},
                                 seconds_to_survey_parts, interruption.descriptor());
  HookState note{.record = {.node = node_name_in_slurm(), .is_simulated = is_simulated_}};
  note.cleared = judge_by_hook_state(report, state_, node, options.rules.waivers, local_day());
  if (note.cleared.empty()) return;
  try {
    StateFolder{state_folder_, note.record.node, is_simulated_}.write(note);
  } catch (const std::runtime_error& error) {
    warn_(fmt::format("the health check will not learn of this pass: {}", error.what()));
  }
}

}  // namespace gpuvet
