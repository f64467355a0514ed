#include "harness/accept/pairs.hpp"

#include <fmt/format.h>

#include "harness/base/ranges.hpp"
#include "harness/fabric/like_groups.hpp"
#include "harness/judge/drain.hpp"
#include "harness/model/catalogue.hpp"

namespace gpuvet {
namespace {

const std::string& partner_in(const PairTrial& trial, const std::string& node) {
  return trial.one == node ? trial.other : trial.one;
}

std::vector<Finding> network_findings_of(const std::string& node, const PairTrial& trial) {
  return trial.network_findings.contains(node) ? trial.network_findings.at(node) : std::vector<Finding>{};
}

/// For a node whose partner has proved good. A speed is then the node's own fault.
Finding blamed_alone(Finding found, const std::string& partner) {
  found.message += fmt::format(". {} is fine with other nodes", partner);
  if (found.code == codes::performance_adapter_bandwidth && found.subject.part) {
    found.advising(
        Action::repair,
        fmt::format(
            "Clean and reseat the cable of {}, or replace it. Then check its switch port and the adapter.",
            found.subject.part->label));
  } else if (found.code == codes::performance_nccl_bandwidth) {
    found.advising(Action::repair, std::string{codes::performance_nccl_bandwidth.remedy});
  }
  return found;
}

}  // namespace

std::vector<Problem> problems_after(const std::string& node, const PairTrial& trial, bool is_partner_good) {
  const auto partner = partner_in(trial, node);
  if (const auto findings = network_findings_of(node, trial); !findings.empty()) {
    return mapped(findings, [&](const Finding& found) {
      return Problem::failure(is_partner_good ? blamed_alone(found, partner) : found);
    });
  }
  const bool is_only_slower = trial.code == codes::performance_nccl_bandwidth.code;
  const auto message =
      fmt::format("{} to {}: {}{}. {}", node, partner,
                  is_only_slower ? "" : "the all-reduce did not pass: ", trial.reason,
                  is_partner_good ? partner + " is fine with other nodes"
                                  : "No healthy node was available to tell which of the two is at fault");
  if (!is_partner_good || trial.status != Status::fail) return {Problem::inconclusive(message)};
  return {Problem::failure(finding(finding_type(trial.code), message))};
}

void spare_partner_of_suspect(std::map<std::string, std::vector<Problem>>& problems,
                              const std::set<std::string>& suspects) {
  const auto is_suspect = [&](const auto& entry) { return suspects.contains(entry.first); };
  if (problems.size() != 2 || std::ranges::count_if(problems, is_suspect) != 1) return;
  const auto& suspect = std::ranges::find_if(problems, is_suspect)->first;
  for (auto& problem : std::ranges::find_if_not(problems, is_suspect)->second) {
    if (problem.finding && !calls_for_drain(*problem.finding))
      problem = Problem::inconclusive(
          fmt::format("its only job between nodes was with {}, which was drained for such a fault", suspect));
  }
}

std::vector<PairTrial> Pairing::judged_trials() const {
  // Each node's best figure counts once, however often it was tried. One slow node spoils two figures, so the
  // upper quartile serves where the median would not.
  std::map<std::string, double> best;
  for (const auto& trial : trials_) {
    if (trial.status != Status::pass) continue;
    for (const auto& node : {trial.one, trial.other}) best[node] = std::max(best[node], trial.busbw);
  }
  auto rates = mapped(best, [](const auto& entry) { return entry.second; });
  std::ranges::sort(rates);
  const double reference = rates.empty() ? 0 : rates[rates.size() * 3 / 4];

  auto trials = trials_;
  for (auto& trial : trials) {
    if (trial.status != Status::pass || trial.busbw >= least_share_of_like_groups * reference) continue;
    trial.status = Status::fail;
    trial.code = codes::performance_nccl_bandwidth.code;
    trial.reason = fmt::format("{:.1f} GB/s, expected {:.1f}", trial.busbw, reference);
  }
  return trials;
}

Narrowing Pairing::narrowed(const std::vector<PairTrial>& judged) const {
  const auto results = mapped(judged, [](const PairTrial& trial) {
    return GroupResult{{trial.one, trial.other}, outcome_of_status(trial.status)};
  });
  // Of three nodes, one could be in every trial so far, and so have set the standard itself.
  return narrow_down(nodes_, results, {.searches_to_the_end = nodes_.size() == 3});
}

std::vector<PairTrial> Pairing::next_round() const {
  return mapped(narrowed(judged_trials()).next_round,
                [](const Group& pair) { return PairTrial{pair.front(), pair.back()}; });
}

std::map<std::string, std::vector<Problem>> Pairing::problems() const {
  const auto judged = judged_trials();
  auto now = narrowed(judged);
  const std::set good(now.good.begin(), now.good.end());
  std::map<std::string, std::vector<Problem>> problems;
  for (const auto& node : nodes_) {
    if (now.evidence.contains(node)) {
      const auto& trial = judged[now.evidence[node]];
      problems[node] = problems_after(node, trial, good.contains(partner_in(trial, node)));
    } else if (!good.contains(node)) {
      problems[node] = {Problem::inconclusive(
          "no other node with the same GPUs passed, so no all-reduce between nodes was tried")};
    }
  }
  return problems;
}

}  // namespace gpuvet
