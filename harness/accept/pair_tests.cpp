#include "harness/accept/pair_tests.hpp"

#include "harness/accept/group_results.hpp"
#include "harness/accept/maintenance.hpp"
#include "harness/base/calendar.hpp"
#include "harness/judge/waivers.hpp"
#include "harness/model/check_name.hpp"
#include "harness/record/drain_reason.hpp"
#include "harness/record/remember.hpp"

namespace gpuvet {

/// With --retry-failed, a node that passed earlier needs no new proof, and can serve as a partner.
PairCandidates PairTests::candidates_in(const Fleet& fleet, const std::vector<NodeResult*>& to_prove) const {
  PairCandidates candidates;
  std::set<std::string> own;
  for (const auto* node : to_prove) {
    candidates.to_prove.push_back(*node);
    own.insert(node->node);
  }
  std::set<std::string> proven;
  std::vector<NodeResult> busy;
  const auto& in_slurm = jobs_.window().nodes();
  for (const auto& node : fleet.nodes) {
    const auto record = journal_.records.find(node.node);
    const bool is_blamed =
        record != journal_.records.end() && has(record->second.faults, true, &Fault::needs_pair);
    if (node.verdict != Status::pass || !plan_.options.retries_failed || !node.is_kept || is_blamed) continue;
    proven.insert(node.node);
    const auto state = in_slurm.find(node.node);
    if (own.contains(node.node) || state == in_slurm.end() || state->second.is_out_of_service()) continue;
    (state->second.is_idle() ? candidates.partners : busy).push_back(node);
  }
  // A partner that is back in service may be busy for days.
  if (candidates.partners.size() < 2) append(candidates.partners, busy);
  candidates.proofs = filtered(fleet.pairs, [&](const PairTrial& trial) {
    return trial.status == Status::pass && proven.contains(trial.one) && proven.contains(trial.other);
  });
  return candidates;
}

/// Other nodes were named, and none of them has its GPUs, or may have them.
bool PairTests::is_of_own_kind(const NodeResult& node, const Fleet& fleet) const {
  const auto may_be_alike = [&](const NodeResult& other) {
    if (other.node == node.node) return false;
    if (other.verdict == Status::pass)
      return other.gpu_model == node.gpu_model && other.gpu_count == node.gpu_count;
    const auto in_slurm = plan_.gpus_by_node.find(other.node);
    const bool has_as_many = in_slurm == plan_.gpus_by_node.end()
                                 ? other.gpu_count == node.gpu_count
                                 : in_slurm->second == plan_.gpus_by_node.at(node.node);
    return has_as_many && (other.gpu_model.empty() || other.gpu_model == node.gpu_model);
  };
  return plan_.gpus_by_node.size() > 1 && !has(fleet.nodes, true, may_be_alike) &&
         !has(journal_.records.at(node.node).faults, true, &Fault::needs_pair);
}

/// A partner that has passed may have been released from the reservation.
SlurmNode PairTests::reach(const std::string& name) {
  if (const auto* named = find_by(plan_.to_test, name, &SlurmNode::name)) return *named;
  const auto& reservation = plan_.options.reservation;
  const auto found = reservation.empty() || is_flexible_ ? std::nullopt : reservations_.find(reservation);
  if (found && !has(found->nodes, name)) {
    news_.tell(fmt::format("reservation {} gets the flag FLEX for now, so that {} can be a partner",
                           reservation, name));
    make_flexible(reservation, journal_, reservations_);
    is_flexible_ = true;
  }
  return jobs_.window().nodes().at(name);
}

std::vector<NodeResult*> PairTests::with_partners(const Fleet& fleet,
                                                  const std::vector<NodeResult*>& to_prove) {
  std::vector<NodeResult*> others;
  for (auto* node : to_prove) {
    if (is_of_own_kind(*node, fleet)) {
      journal_.records.at(node->node).owes_pair = false;
      news_.tell(node->node + " is the only node with its GPUs, so it has no job between nodes");
    } else {
      others.push_back(node);
    }
  }
  return others;
}

void PairTests::run(const Fleet& fleet, const std::vector<NodeResult*>& to_prove) {
  const auto own = with_partners(fleet, to_prove);
  auto pairings = pairings_for(candidates_in(fleet, own));
  for (int round = 1; try_round(round, pairings); ++round) {
    if (interruption_.signal()) return;
  }
  std::map<std::string, std::vector<Problem>> problems;
  trials_.clear();
  for (const auto& pairing : pairings) {
    problems.merge(pairing.problems());
    append(trials_, pairing.judged_trials());
  }
  std::set<std::string> suspects;
  for (const auto* node : own) {
    const auto reason = journal_.records.at(node->node).reason_before_test.value_or("");
    if (has(parse_drain_reason(reason).texts, true, &ReasonText::needs_pair)) suspects.insert(node->node);
  }
  if (own.size() == 2) spare_partner_of_suspect(problems, suspects);
  for (auto* node : own) blame(*node, problems[node->node]);
  journal_.save();
}

void PairTests::blame(NodeResult& result, std::vector<Problem> problems) {
  Look look{.verdict = Status::pass, .is_of_pair = true};
  const auto waivers = plan_.options.site.rules.for_node(result.node).waivers;
  for (auto& [status, reason, found] : problems) {
    if (found) found->found_by = check_names::nccl_between_nodes;
    const bool is_waived = found && waive(*found, waivers, local_day());
    if (found && is_fault(*found)) {
      auto& fault = look.faults.emplace_back(fault_of(*found));
      fault.needs_pair = true;
    }
    if (is_waived) {
      if (!has(result.findings, found->code, &Finding::code)) result.findings.push_back(*found);
      continue;
    }
    look.verdict = result.verdict = status;
    result.reason = reason;
    if (found) result.findings.insert(result.findings.begin(), *found);
  }
  learn(journal_.records.at(result.node), look, std::time(nullptr));
}

bool PairTests::try_round(int round, std::vector<Pairing>& pairings) {
  std::vector<JobRequest> requests;
  std::map<std::string, Pairing*> owners;
  for (auto& pairing : pairings) {
    for (const auto& pair : pairing.next_round()) {
      const auto key = pair.one + "+" + pair.other;
      requests.push_back(
          jobs_.request_for(key, {reach(pair.one), reach(pair.other)}, plan_.options.out / "pairs" / key));
      owners[key] = &pairing;
    }
  }
  jobs_.run(fmt::format("pairs, round {}", round), requests,
            [&](const JobRequest& request, const JobEnd& end) {
              return judge_pair(request, end, *owners.at(request.key));
            });
  return !requests.empty();
}

FollowUp PairTests::judge_pair(const JobRequest& request, const JobEnd& end, Pairing& pairing) {
  const auto folder = plan_.options.out / "pairs" / request.key;
  const auto output = group_output_in(folder, {.nodes = request.nodes, .job = end.job});
  if (!output.gap.empty() && may_still_appear(end)) return FollowUp::ask_again;

  auto trial = pair_trial_of(output.test);
  if (!output.gap.empty())
    trial = {trial.one, trial.other, Status::inconclusive, why_no_result(end, output.gap, folder)};
  if (trial.status == Status::inconclusive && end.was_adopted) return FollowUp::resubmit;
  pairing.record(trials_.emplace_back(trial));
  jobs_.tell(
      fmt::format("{} and {}: {}", trial.one, trial.other,
                  trial.status == Status::pass ? fmt::format("{:.1f} GB/s", trial.busbw) : trial.reason));
  return trial.status == Status::inconclusive ? FollowUp::forget : FollowUp::keep;
}

}  // namespace gpuvet
