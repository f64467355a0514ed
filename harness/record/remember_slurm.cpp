// What a record learns from Slurm's view of its node: drains, resumes and boots.
#include "harness/base/calendar.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/record/drain_reason.hpp"
#include "harness/record/remember.hpp"

namespace gpuvet {
namespace {

constexpr std::int64_t seconds_of_counting_drains = 7 * seconds_per_day;
/// Slurm works the time out anew from each uptime that it is told.
constexpr std::int64_t jitter_of_boot_time = 30;
/// Slurm drains the node only once the failed prolog or epilog has ended.
constexpr std::int64_t seconds_for_slurm_to_drain = 60;

/// Tells whether the node has booted since Slurm was last asked.
bool note_boot_time(NodeRecord& record, const SlurmNode& node) {
  if (node.booted == 0) return false;
  const auto earlier = std::exchange(record.booted, node.booted);
  return earlier != 0 && std::abs(node.booted - earlier) > jitter_of_boot_time;
}

void drop_drain(NodeRecord& record) {
  record.drain.reset();
  for (auto& fault : record.faults) fault.is_named = false;
}

void note_outcome_of_change(NodeRecord& record, const SlurmNode& node) {
  if (std::exchange(record.is_to_undrain, false) && !is_drained_or_held(node)) drop_drain(record);
  const auto wanted = std::exchange(record.drain_to_make, std::nullopt);
  const bool was_made =
      wanted && is_drained_or_held(node) &&
      (wanted->is_slurms ? is_reason_of_failed_script(node.reason) : contains(node.reason, wanted->reason));
  for (auto& fault : record.faults) {
    if (was_made && !fault.is_quoted()) fault.is_named = fault.is_in_change;
    fault.is_in_change = false;
  }
  if (!was_made) return;
  record.drain = wanted;
  record.reason_before_test.reset();
}

/// `scontrol reboot ASAP` drains a node, and leaves it the reason that it has.
bool may_have_stale_reason(const NodeRecord& record, const SlurmNode& node) {
  if (!is_drained_or_held(node)) return true;
  return contains(node.state, "REBOOT") && without_notes_of_reboot(node.reason) == record.stale_reason;
}

void quote_other_commands(NodeRecord& record, const SlurmNode& node, std::int64_t now) {
  const auto shown = faults_quoted_from(node.reason);
  auto news = filtered(shown, [&](const Fault& fault) {
    const bool is_own = record.drain && contains(record.drain->own_text, fault.quoted_text);
    return !is_own && !has(record.faults, fault.quoted_text, &Fault::quoted_text);
  });
  if (may_have_stale_reason(record, node)) news.clear();
  std::erase_if(record.faults, [&](const Fault& fault) {
    if (!fault.is_quoted() || has(shown, fault.quoted_text, &Fault::quoted_text)) return false;
    // Its owner has written a new text in its place, or a retest has answered for it.
    if (fault.is_named) return !news.empty() || fault.has_passed_retest;
    return has(news, true,
               [&](const Fault& newer) { return asks_as_much(newer.quoted_text, fault.quoted_text); });
  });
  for (auto& fault : news) fault.first_seen = fault.last_seen = now;
  append(record.faults, news);
  for (auto& fault : record.faults) {
    if (!fault.is_quoted()) continue;
    fault.is_named = has(shown, fault.quoted_text, &Fault::quoted_text);
    fault.has_passed_retest = false;
  }
}

void note_what_a_reboot_may_lift(NodeRecord& record, const SlurmNode& node, std::int64_t now) {
  if (node.is_out_of_service()) {
    quote_other_commands(record, node, now);
    const bool stays_out = node.is("FAIL") || (node.is("DRAIN") && node.next_state.empty());
    record.boot_seen_drained = stays_out ? record.boot : "";
  }
  if (!contains(node.state, "REBOOT"))
    record.stale_reason = node.is_out_of_service() ? "" : without_notes_of_reboot(node.reason);
}

/// Slurm keeps the reason of the first failure. So a later time means that the node has been resumed since,
/// unless a reboot has set that time.
bool is_drain_for_refusal(const Drain& refusal, const SlurmNode& node) {
  const bool has_its_first_time = without_notes_of_reboot(node.reason) == node.reason;
  const bool is_later = has_its_first_time && node.reason_set > refusal.time + seconds_for_slurm_to_drain;
  return is_reason_of_failed_script(node.reason) && !is_later;
}

void check_that_drain_stands(NodeRecord& record, const SlurmNode& node) {
  if (!record.drain) return;
  auto& drain = *record.drain;
  if (drain.is_slurms)
    drain.reason = drain.own_text =
        is_drain_for_refusal(drain, node) ? without_notes_of_reboot(node.reason) : "";
  const bool stands =
      drain.own_text.empty() ? node.reason == drain.reason : contains(node.reason, drain.own_text);
  if (is_drained_or_held(node) && stands) return;
  record.drain.reset();
  for (auto& fault : record.faults) fault.is_named = fault.is_named && fault.is_quoted();
}

/// Whoever resumes a node that lacks a part wants it in service without.
void forget_missing_parts(NodeRecord& record) {
  for (const auto& fault : record.faults) {
    if (fault.is_named && is_one_of(fault.code, {codes::hardware_gpu_missing, codes::network_adapter_missing,
                                                 codes::network_port_down})) {
      std::erase_if(record.parts, [&](const KnownPart& part) { return is_same_part(part, fault.part); });
    }
  }
}

void note_resume_by_others(NodeRecord& record, std::int64_t now, bool is_hook, bool may_be_by_reboot) {
  if (is_hook && may_be_by_reboot) {
    close_faults(record, &Fault::has_passed_retest, now, "resumed");
  } else if (is_hook) {
    forget_missing_parts(record);
    close_faults(record, &Fault::is_named, now, "resumed");
  } else {
    forget_missing_parts(record);
    for (auto& fault : record.faults) {
      if (!fault.is_named) continue;
      fault.is_confirmed = false;
      fault.awaits_pass = fault.code != codes::hardware_node_failed;
    }
  }
  drop_drain(record);
  record.last_test.reset();
  record.passes_in_a_row = 0;
}

}  // namespace

void note_reason_to_answer(NodeRecord& record, const std::string& reason) {
  const auto texts = parse_drain_reason(reason).texts;
  if (!record.drain || record.drain->reason != reason) {
    // A pass from before someone else drained the node counts no more.
    forget_pass(record);
    if (has(texts, true, &ReasonText::needs_pair)) record.owes_pair = true;
  }
  // A burn-in from before the drain says nothing of the fault that it names.
  if (has(texts, true, [](const ReasonText& text) { return text.burn_in_seconds > 0; }))
    record.burn_in_passed = 0;
  // It may have two reasons, as when it was drained anew during a test that was cut short.
  record.reason_before_test = reason_with(record.reason_before_test.value_or(""), reason, "");
}

void note_slurms_view(NodeRecord& record, const SlurmNode& node, std::int64_t now, bool is_hook) {
  std::erase_if(record.drain_times,
                [&](std::int64_t time) { return std::abs(now - time) > seconds_of_counting_drains; });
  const bool has_booted = note_boot_time(record, node);
  if (has_booted && !is_hook) forget_pass(record);
  note_outcome_of_change(record, node);
  if (is_hook) note_what_a_reboot_may_lift(record, node, now);
  for (auto& fault : record.faults) {
    fault.awaits_return = node.is_out_of_service() || (fault.awaits_return && node.is("MAINTENANCE"));
    fault.was_named = fault.awaits_return && (fault.was_named || fault.is_named);
  }
  // It was never resumed, or it has its reason again.
  if (node.is_out_of_service() && record.reason_before_test == node.reason) record.reason_before_test.reset();
  if (record.reason_before_test) return;

  if (node.is_out_of_service()) return check_that_drain_stands(record, node);
  const auto& drain = record.drain;
  if (!drain && !has(filtered(record.faults, &Fault::is_quoted), true, &Fault::is_named)) return;
  const bool may_be_by_reboot =
      has_booted && (record.boot.empty() || record.boot_seen_drained != record.boot);
  if (is_hook && node.is("MAINTENANCE") && !may_be_by_reboot) return;
  if (drain && drain->is_slurms && drain->reason.empty() &&
      std::abs(now - drain->time) < seconds_for_slurm_to_drain)
    return;
  note_resume_by_others(record, now, is_hook, may_be_by_reboot);
}

}  // namespace gpuvet
