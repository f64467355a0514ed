#include "harness/record/service.hpp"

#include "harness/base/hostlist.hpp"
#include "harness/base/ranges.hpp"
#include "harness/platform/slurm/client.hpp"
#include "harness/record/drain_reason.hpp"
#include "harness/record/remember.hpp"

namespace gpuvet {
namespace {

/// Ends the loop if Slurm keeps showing something else than it was told.
constexpr int most_settling_rounds = 30;

void mark_faults(NodeRecord& record, const std::vector<Fault>& chosen, bool Fault::* mark) {
  for (auto& fault : record.faults) {
    // Slurm's reason alone tells whether these are named.
    if (fault.is_quoted()) continue;
    fault.*mark = has(chosen, true, [&](const Fault& other) {
      return is_same_trouble(fault, other) && fault.check == other.check;
    });
  }
}

/// We may be killed once Slurm has the new reason. A resume must then not overrule what that leaves out.
void unname_faults_left_out(NodeRecord& record) {
  for (auto& fault : record.faults) {
    if (!fault.is_in_change && !fault.is_quoted()) fault.is_named = false;
  }
}

}  // namespace

void NodeService::plan(NodeCase& one, SlurmNode& node, DrainCounts& counts, bool may_drain, Round& round) {
  auto& record = *one.record;
  note_slurms_view(record, node, one.terms.now, one.terms.is_hook);
  auto terms = one.terms;
  terms.may_drain = terms.may_drain && (may_drain || one.held_back.empty());
  const auto decision = decide(record, node, counts, terms);
  one.is_in_slurm = true;
  one.may_return = decision.may_return;
  // The nodes that follow are decided as if this change had been made.
  const auto assume = [&](const std::string& state, const std::string& reason) {
    counts.remove(node);
    node.state = node.is("MAINTENANCE") ? state + "+MAINTENANCE" : state;
    node.reason = reason;
    counts.add(node);
  };

  switch (decision.step) {
    case Step::nothing:
      return;
    case Step::keep_drain:
      if (!record.drain) record.drain = decision.drain;
      if (std::exchange(record.drain->is_provisional, false)) {
        record.drain_times.push_back(terms.now);
        round.has_news = true;
      }
      mark_faults(record, decision.faults, &Fault::is_named);
      return;
    case Step::drain:
      if (record.drain && record.drain->is_slurms) record.drain_times.push_back(terms.now);
      one.held_back.clear();
      record.drain_to_make = decision.drain;
      mark_faults(record, decision.faults, &Fault::is_in_change);
      if (record.drain && !record.drain->is_provisional && !record.reason_before_test &&
          is_drained_or_held(node)) {
        unname_faults_left_out(record);
        round.reworded.push_back(&one);
      } else {
        one.was_drained = true;
        round.drains_by_reason[decision.drain.reason].push_back(node.name);
      }
      assume("DRAIN", decision.drain.reason);
      return;
    case Step::hold_through_reboot:
      if (!decision.faults.empty()) {
        record.drain_to_make = decision.drain;
        mark_faults(record, decision.faults, &Fault::is_in_change);
      }
      one.held_for = decision.drain.reason;
      round.holds[node.name] = with_note_of_hold(decision.drain.reason);
      return;
    case Step::restore_after_reboot:
      round.drains_by_reason[decision.drain.reason].push_back(node.name);
      return;
    case Step::undo_drain:
      record.is_to_undrain = true;
      one.was_drained = false;
      round.undone.push_back(node.name);
      assume("IDLE", "");
      [[fallthrough]];
    case Step::held_back:
      one.held_back = fmt::format(
          "{} is faulty, but was NOT drained: {}. If many nodes have the same fault, check the site file. "
          "The "
          "fault is: {}",
          node.name, decision.why_no_room, describe_faults(decision.faults));
      return;
    case Step::resume:
      record.is_to_undrain = true;
      round.resumed.push_back(&one);
      return;
    case Step::end_test:
      record.reason_before_test.reset();
      record.drain.reset();
      for (auto& fault : record.faults) fault.is_named = false;
      one.was_resumed = !node.is_out_of_service();
      return;
  }
}

bool NodeService::try_to_save() {
  try {
    save_();
    return true;
  } catch (const std::system_error&) {
    trouble_ = std::current_exception();
    return false;
  }
}

void NodeService::carry_out(Round round, bool is_saved) {
  for (auto* one : round.reworded) {
    // The stored record would take a resume to overrule faults that the reason no longer names.
    if (!is_saved) {
      one->terms.may_drain = false;
      continue;
    }
    one->was_reworded = true;
    round.drains_by_reason[one->record->drain_to_make->reason].push_back(one->record->node);
  }
  std::exception_ptr refusal;
  for (const auto& [reason, names] : round.drains_by_reason) {
    try {
      slurm_.drain(compress_hostlist(names), reason);
    } catch (const SlurmError& error) {
      // One node that Slurm refuses must not keep the others in service.
      if (error.is_unanswered()) throw;
      refusal = std::current_exception();
    }
  }
  for (const auto& [node, reason] : round.holds) slurm_.mark_as_failing(node, reason);
  if (!round.undone.empty()) slurm_.undrain(compress_hostlist(round.undone));
  for (auto* one : round.resumed) {
    if (!is_saved) {
      one->terms.may_resume = false;
      continue;
    }
    slurm_.undrain(one->record->node);
    one->was_resumed = true;
  }
  if (refusal) std::rethrow_exception(refusal);
}

void NodeService::settle(std::vector<NodeCase>& cases) {
  bool may_drain = true;
  for (int number = 0; number < most_settling_rounds; ++number) {
    auto nodes = slurm_.nodes("");
    DrainCounts counts;
    for (const auto& [name, node] : nodes) counts.add(node);
    Round round;
    for (auto& one : cases) {
      const auto node = nodes.find(one.record->node);
      if (node != nodes.end()) plan(one, node->second, counts, may_drain, round);
    }
    const bool is_saved = try_to_save();
    if (round.changes_nothing()) {
      // A drain that has just been counted may need other words.
      if (round.has_news) continue;
      if (trouble_) std::rethrow_exception(std::exchange(trouble_, nullptr));
      return;
    }
    carry_out(round, is_saved);
    if (!round.undone.empty()) may_drain = back_off_();
  }
  throw SlurmError{"Slurm does not show the drains that it was given"};
}

void NodeService::resume_for_test(const std::vector<NodeRecord*>& records, std::int64_t now) {
  if (records.empty()) return;
  const auto nodes = slurm_.nodes("");
  std::vector<std::string> names;
  for (auto* record : records) {
    const auto node = nodes.find(record->node);
    if (node == nodes.end() || !node->second.is_out_of_service()) continue;
    note_slurms_view(*record, node->second, now, false);
    note_reason_to_answer(*record, node->second.reason);
    names.push_back(record->node);
  }
  if (names.empty()) return;
  save_();
  slurm_.resume(compress_hostlist(names));
}

}  // namespace gpuvet
