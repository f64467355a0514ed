#include "harness/record/decide.hpp"

#include <fmt/ranges.h>

#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/record/drain_reason.hpp"
#include "harness/record/look.hpp"

namespace gpuvet {
namespace {

constexpr int passes_to_resume = 2;
/// Between the clocks of a cluster's machines.
constexpr std::int64_t most_clock_skew = 600;

bool is_from_the_future(const LastTest& test, const Terms& terms) {
  return test.time > terms.now + most_clock_skew;
}

bool is_test_due(const NodeRecord& record, const SlurmNode& node, const Terms& terms) {
  const auto& last = record.last_test;
  if (!last || last->rules != terms.rules || is_from_the_future(*last, terms)) return true;
  if (last->has_passed && !has_current_pass(record, node, terms)) return true;
  const auto open = open_faults(record, terms.today);
  if (terms.retries_failed && (!last->has_passed || !open.empty())) return true;
  // No plain test can tell more of a fault that needs a burn-in.
  if (has(open, true, [](const Fault& fault) { return !fault.is_confirmed && fault.burn_in_seconds == 0; }))
    return true;
  return terms.seconds_until_due &&
         std::max<std::int64_t>(terms.now - last->time, 0) >= *terms.seconds_until_due;
}

/// Without them, a retest would judge these faults by other limits.
RetestFiles files_for_retest(const std::vector<Fault>& faults, const Terms& terms) {
  const auto may_be_of_site_file = [](const Fault& fault) {
    return follows_from_site_file(fault) || fault.needs_pair ||
           is_in_layer_of(fault.code, codes::network_port_slow);
  };
  return {.profile = terms.has_own_profile && has(faults, true, is_loss_of_speed),
          .site = terms.has_own_site_file && has(faults, true, may_be_of_site_file)};
}

Drain drain_for_own(const std::vector<Fault>& faults, const NodeRecord& record, const Terms& terms) {
  const bool is_counted = record.drain && !record.drain->is_provisional && !record.drain->is_slurms;
  const auto files = files_for_retest(faults, terms);
  const auto note =
      retest_note_for(faults, files, terms.is_hook ? record.drain_times.size() + (is_counted ? 0 : 1) : 0);
  Drain drain{.own_text = describe_faults(faults, record.is_simulated) + checks_note_for(faults) + note,
              .waits_for_retest = !note.empty() && !has(faults, true, &Fault::needs_load)};
  // A health check must never take this text for its own, and lift the drain.
  if (!terms.is_hook && note.empty())
    drain.own_text += fmt::format(" (after the repair, run gpuvet retest{})", files.as_options());
  auto troubles = mapped(faults, [](const Fault& fault) { return fault.code + " " + fault.part.label; });
  std::ranges::sort(troubles);
  drain.summary = fmt::format("{}{}", fmt::join(distinct(troubles), ", "), note);
  return drain;
}

Decision drain_for(const std::vector<Fault>& faults, const std::string& standing, const NodeRecord& record,
                   const Terms& terms) {
  const auto own = filtered(faults, [](const Fault& fault) { return !fault.is_quoted(); });
  auto drain = own.empty() ? Drain{} : drain_for_own(own, record, terms);
  for (const auto& fault : filtered(faults, &Fault::is_quoted)) {
    drain.own_text = reason_with(drain.own_text, fault.quoted_text, "");
    drain.summary += fault.quoted_text;
  }
  // The limit counts the first text.
  if (const auto& first = faults.front().quoted_text; !drain.own_text.starts_with(first))
    drain.own_text = first + "; " + without_text(drain.own_text, first);
  drain.time = terms.now;
  drain.reason = reason_with(standing, drain.own_text, record.drain ? record.drain->own_text : "");
  return {.step = Step::drain, .drain = drain, .faults = faults};
}

/// The fault for which there is room comes first, since that is the one that the limit counts.
Decision take_out_of_service(std::vector<Fault> faults, const NodeRecord& record, const SlurmNode& node,
                             const DrainCounts& counts, const Terms& terms) {
  const auto cause = std::ranges::find_if(faults, [&](const Fault& fault) {
    return !counts.why_no_room(node, fault, terms.max_drained_percent);
  });
  if (cause == faults.end())
    return {.step = Step::held_back,
            .faults = faults,
            .why_no_room = *counts.why_no_room(node, faults.front(), terms.max_drained_percent)};
  std::rotate(faults.begin(), cause, cause + 1);
  auto decision = drain_for(faults, "", record, terms);
  decision.drain.is_provisional = !node.is("MAINTENANCE");
  return decision;
}

/// The hook's text or another folder's may name the faults already. It stays, since its owner looks for it.
Decision drain_again_for(const std::vector<Fault>& faults, const std::string& standing,
                         const NodeRecord& record, const Terms& terms) {
  auto decision = drain_for(faults, standing, record, terms);
  const auto replaced = record.drain ? record.drain->own_text : "";
  const auto texts = parse_drain_reason(without_text(standing, replaced)).texts;
  const auto news = filtered(faults, [&](const Fault& fault) {
    const auto files = files_for_retest({fault}, terms);
    return !has(texts, true, [&](const ReasonText& text) {
      return names_fault(text, fault) && text.files.includes(files);
    });
  });
  if (news.size() == faults.size()) return decision;
  // Words that are not its own keep a health check from lifting the drain.
  auto& drain = decision.drain;
  drain.own_text = news.empty() ? text_of_failed_retest : drain_for(news, "", record, terms).drain.own_text;
  drain.reason = reason_with(standing, drain.own_text, replaced);
  return decision;
}

Decision after_test(const NodeRecord& record, const SlurmNode& node, const Terms& terms, bool may_return) {
  if (may_return) return {.step = Step::end_test};
  auto reason = *record.reason_before_test;
  // Slurm 24.11 leaves the old reason on a node that is resumed within a maintenance reservation.
  if (node.is_out_of_service() && !contains(reason, node.reason))
    reason = contains(node.reason, reason) ? node.reason : reason + "; " + node.reason;
  if (const auto faults = open_faults(record, terms.today); !faults.empty())
    return drain_again_for(faults, reason, record, terms);
  if (reason.empty()) reason = "gpuvet: not accepted";
  return {
      .step = Step::drain,
      .drain = {.reason = reason, .own_text = record.drain ? record.drain->own_text : "", .time = terms.now}};
}

std::optional<Decision> after_counting_again(const std::vector<Fault>& faults, const NodeRecord& record,
                                             const SlurmNode& node, const DrainCounts& counts,
                                             const Terms& terms) {
  const auto texts = parse_drain_reason(record.drain->own_text).texts;
  if (!record.drain->is_provisional || node.reason != record.drain->reason || texts.empty())
    return std::nullopt;
  const auto* cause = find_by(faults, texts.front().codes.front(), &Fault::code);
  const auto lack =
      cause == nullptr ? std::nullopt : counts.why_no_room(node, *cause, terms.max_drained_percent);
  if (!lack) return std::nullopt;
  // There may be room for another of its faults.
  if (auto other = take_out_of_service(faults, record, node, counts, terms); other.step == Step::drain)
    return other;
  return Decision{.step = Step::undo_drain, .faults = faults, .why_no_room = *lack};
}

Decision while_drained_by_us(const std::vector<Fault>& faults, const NodeRecord& record,
                             const SlurmNode& node, const DrainCounts& counts, const Terms& terms,
                             bool may_return) {
  const auto& drain = *record.drain;
  const auto standing = without_notes_of_reboot(node.reason);
  const bool is_ours_alone = standing == drain.own_text;
  if (faults.empty()) {
    // A node that is also down, or that is to reboot, waits for more than this check. In a maintenance, only
    // the drain tells `accept` that the node's pass is older than a fault.
    const bool waits = node.is("DOWN") || node.is("FAIL") || contains(node.state, "REBOOT") ||
                       node.is("MAINTENANCE") || drain.waits_for_retest;
    const bool has_earned_it = may_return && record.passes_in_a_row >= passes_to_resume;
    if (terms.may_resume && is_ours_alone && !waits && has_earned_it) return {.step = Step::resume};
    return {.step = drain.is_provisional ? Step::keep_drain : Step::nothing,
            .drain = drain,
            .faults = filtered(record.faults, &Fault::is_named)};
  }
  if (const auto undoing = after_counting_again(faults, record, node, counts, terms)) return *undoing;

  // The limit goes on counting the node for the fault that it was drained for.
  auto ordered = faults;
  const auto texts = parse_drain_reason(drain.own_text).texts;
  const auto named_codes = texts.empty() ? std::vector<std::string>{} : texts.front().codes;
  std::ranges::stable_partition(
      ordered, [&](const Fault& fault) { return !named_codes.empty() && fault.code == named_codes.front(); });
  auto decision = drain_for(ordered, standing, record, terms);
  decision.drain.waits_for_retest = decision.drain.waits_for_retest || drain.waits_for_retest;
  // Each change would reset the reason's time in Slurm.
  if (decision.drain.summary == drain.summary)
    return {.step = Step::keep_drain, .drain = drain, .faults = faults};
  // A new drain would end a hold, and the reboot would then resume the node.
  const bool may_reword = terms.may_drain && !drain.is_provisional && !node.resumes_after_reboot();
  if (may_reword && (is_ours_alone || !terms.is_hook)) return decision;
  return {.step = Step::keep_drain, .drain = drain, .faults = filtered(record.faults, &Fault::is_named)};
}

/// A health check could not write its drain down, or has lost its record. It knows the drain by its text.
Decision adopt_own_drain(const std::vector<Fault>& faults, const NodeRecord& record, const SlurmNode& node,
                         const Terms& terms) {
  auto decision = drain_for(faults, "", record, terms);
  if (!is_drained_or_held(node) || decision.drain.reason != without_notes_of_reboot(node.reason)) return {};
  decision.step = Step::keep_drain;
  return decision;
}

/// The node was resumed into a reservation, so a test under load may be running. A drain would spoil it.
bool is_left_to_test(const std::vector<Fault>& faults, const SlurmNode& node) {
  return node.is("MAINTENANCE") && std::ranges::all_of(faults, [](const Fault& fault) {
           return fault.is_named || (fault.needs_load && fault.awaits_return);
         });
}

/// A quoted text is left to its owner while the reason has it, unless it was we who wrote it there.
std::vector<Fault> for_own_text(const std::vector<Fault>& faults, const NodeRecord& record) {
  return filtered(faults, [&](const Fault& fault) {
    return !fault.is_quoted() || !fault.is_named ||
           (record.drain && contains(record.drain->own_text, fault.quoted_text));
  });
}

/// slurmd runs the health check before it registers, so no job can start in between. Faults that had drained
/// the node keep it out whatever the limit says, and the reason keeps its words. A new fault is treated as
/// on a node in service, and its drain stays provisional until the node is back.
std::optional<Decision> hold_through_reboot(const NodeRecord& record, const SlurmNode& node,
                                            const DrainCounts& counts, const Terms& terms) {
  const auto standing = without_notes_of_reboot(node.reason);
  Decision with_same_reason{.step = Step::hold_through_reboot, .drain = {.reason = standing}};
  if (is_held_through_reboot(node) && node.reason != with_note_of_hold(standing)) return with_same_reason;
  if (record.drain && record.drain->is_provisional)
    return node.is("FAIL") ? std::optional{Decision{}} : std::nullopt;
  if (node.is("FAIL")) return std::nullopt;

  // So soon after a boot, a look cannot tell whether a service will start. Such a fault counts until it can.
  const auto faults =
      for_own_text(filtered(open_faults(record, terms.today), &Fault::calls_for_drain), record);
  const bool has_drained = has(faults, true, &Fault::was_named) || has(faults, true, &Fault::is_quoted);
  if (has_drained || (record.drain && !faults.empty())) {
    auto decision = drain_for(faults, standing, record, terms);
    decision.step = Step::hold_through_reboot;
    if (record.drain && record.drain->waits_for_retest) decision.drain.waits_for_retest = true;
    return decision;
  }
  if (has(record.faults, true, &Fault::is_quoted) || (record.drain && record.drain->waits_for_retest))
    return with_same_reason;

  const auto confirmed = faults_that_drain(record, terms.today);
  if (confirmed.empty()) return std::nullopt;
  auto decision = take_out_of_service(confirmed, record, node, counts, terms);
  if (decision.step == Step::drain) decision.step = Step::hold_through_reboot;
  return decision;
}

std::optional<Decision> step_for_reboot(const NodeRecord& record, const SlurmNode& node,
                                        const DrainCounts& counts, const Terms& terms) {
  if (!terms.is_hook || !terms.may_drain) return std::nullopt;
  if (node.resumes_after_reboot()) return hold_through_reboot(record, node, counts, terms);
  const auto standing = without_notes_of_reboot(node.reason);
  const bool has_notes = standing != node.reason && contains(standing, own_reason_mark);
  if (!has_notes || !is_drained_or_held(node) || !node.next_state.empty()) return std::nullopt;
  return Decision{.step = Step::restore_after_reboot, .drain = {.reason = standing}};
}

Decision next_step(const NodeRecord& record, const SlurmNode& node, const DrainCounts& counts,
                   const Terms& terms, bool may_return) {
  if (record.reason_before_test)
    return terms.ends_tests ? after_test(record, node, terms, may_return) : Decision{};
  if (const auto step = step_for_reboot(record, node, counts, terms)) return *step;
  const auto faults = for_own_text(faults_that_drain(record, terms.today), record);
  if (record.drain && is_drained_or_held(node))
    return while_drained_by_us(faults, record, node, counts, terms, may_return);
  // If the node still counts as ours, someone is testing it, or Slurm is about to drain it.
  if (!terms.may_drain || !has(faults, false, &Fault::is_named)) return {};
  if (node.is_out_of_service()) {
    if (terms.is_hook) return adopt_own_drain(faults, record, node, terms);
    return drain_for(faults, node.reason, record, terms);
  }
  if (terms.is_hook && is_left_to_test(faults, node)) return {};
  return take_out_of_service(faults, record, node, counts, terms);
}

}  // namespace

std::vector<Fault> open_faults(const NodeRecord& record, const std::string& today) {
  auto faults = filtered(record.faults, [&](const Fault& fault) { return !fault.is_waived(today); });
  std::ranges::stable_partition(faults, &Fault::calls_for_drain);
  return faults;
}

std::vector<Fault> faults_that_drain(const NodeRecord& record, const std::string& today) {
  return filtered(open_faults(record, today),
                  [](const Fault& fault) { return fault.calls_for_drain && fault.is_confirmed; });
}

bool has_current_pass(const NodeRecord& record, const SlurmNode& node, const Terms& terms) {
  const auto& last = record.last_test;
  if (!last || !last->has_passed || last->rules != terms.rules || is_from_the_future(*last, terms))
    return false;
  // A health check knows the boot by its id, and has just looked.
  if (terms.is_hook) return true;
  if (last->time < node.booted) return false;
  if (terms.reservation_start == 0) return true;
  return last->reservation_start ? last->reservation_start == terms.reservation_start
                                 : last->time >= terms.reservation_start;
}

bool lacks_pass_under_load(const NodeRecord& record) {
  if (!record.reason_before_test || (record.last_test && record.last_test->is_under_load)) return false;
  return has(parse_drain_reason(*record.reason_before_test).texts, true, &ReasonText::needs_load);
}

std::int64_t burn_in_that_reason_needs(const NodeRecord& record) {
  std::int64_t seconds = 0;
  for (const auto& text : parse_drain_reason(record.reason_before_test.value_or("")).texts)
    seconds = std::max(seconds, text.burn_in_seconds);
  return seconds;
}

Decision decide(const NodeRecord& record, const SlurmNode& node, const DrainCounts& counts,
                const Terms& terms) {
  const bool lacks_burn_in = record.owes_burn_in || burn_in_that_reason_needs(record) > record.burn_in_passed;
  const bool may_return = !lacks_burn_in && has_current_pass(record, node, terms) &&
                          open_faults(record, terms.today).empty() && !record.owes_pair &&
                          !terms.has_objection && !lacks_pass_under_load(record) &&
                          (terms.is_hook || !node.is_out_of_service());
  auto decision = next_step(record, node, counts, terms, may_return);
  decision.may_return = may_return;
  decision.is_due = is_test_due(record, node, terms);
  return decision;
}

}  // namespace gpuvet
