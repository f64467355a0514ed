#include "harness/fleet/pairs.hpp"

#include <fmt/format.h>

#include <cmath>

#include "harness/base/ranges.hpp"
#include "harness/model/catalogue.hpp"

namespace gpuvet {
namespace {

/// Healthy pairs differ by their paths through the switches, so this is looser than a limit within a node.
constexpr double least_share_of_reference = 0.8;

const std::string& partner_in(const PairTrial& trial, const std::string& node) {
  return trial.one == node ? trial.other : trial.one;
}

}  // namespace

PairTrial trial_from(const Report& one, const Report& other) {
  PairTrial trial{.one = one.node, .other = other.node, .status = Status::pass, .busbw = HUGE_VAL};
  for (const Report* report : {&one, &other}) {
    const auto* check = find_by(report->checks, "nccl.between_nodes", &CheckResult::name);
    const auto* rate = check == nullptr ? nullptr : find_by(check->measurements, "busbw", &Measurement::name);
    if (report->verdict == Status::pass && rate != nullptr) {
      trial.busbw = std::min(trial.busbw, rate->value);
      continue;
    }
    // Trouble below the all-reduce is one node's own, and must not count against its partner.
    const bool has_failed = check != nullptr && check->status == Status::fail && !report->findings.empty();
    if (trial.status == Status::fail) continue;
    trial.status = has_failed ? Status::fail : Status::inconclusive;
    trial.reason = fmt::format("on {}, {}", report->node, check == nullptr ? report->reason : check->reason);
    if (has_failed)
      trial.code = has(catalogue(), report->findings.front().code, &FindingType::code)
                       ? report->findings.front().code
                       : codes::nccl_network.code;
  }
  if (trial.status != Status::pass) trial.busbw = 0;
  return trial;
}

void Pairing::record(const PairTrial& trial) {
  trials_.push_back(trial);
  met_.insert(std::minmax(trial.one, trial.other));
}

bool Pairing::have_met(const std::string& one, const std::string& other) const {
  return met_.contains(std::minmax(one, other));
}

Pairing::PairResults Pairing::results_so_far() const {
  // Each node's best figure counts once, however often it was tried. One slow node spoils two figures, so the
  // upper quartile serves where the median would not.
  std::map<std::string, double> best;
  for (const auto& trial : trials_) {
    if (trial.status != Status::pass) continue;
    for (const auto& node : {trial.one, trial.other}) best[node] = std::max(best[node], trial.busbw);
  }
  auto rates = mapped(best, [](const auto& entry) { return entry.second; });
  std::ranges::sort(rates);
  PairResults now{.reference = rates.empty() ? 0 : rates[rates.size() * 3 / 4]};

  for (const auto& trial : trials_) {
    if (trial.status == Status::pass && trial.busbw >= least_share_of_reference * now.reference)
      now.cleared.insert({trial.one, trial.other});
  }
  for (const auto& trial : trials_) {
    for (const auto& node : {trial.one, trial.other}) {
      if (now.latest.contains(node) && now.cleared.contains(partner_in(trial, node)))
        now.retest[node] = &trial;
      now.latest[node] = &trial;
    }
  }
  return now;
}

std::vector<PairTrial> Pairing::next_round() const {
  std::vector<PairTrial> round;
  if (trials_.empty()) {
    for (std::size_t first = 0; first + 1 < nodes_.size(); first += 2)
      round.push_back({nodes_[first], nodes_[first + 1]});
    return round;
  }

  const auto now = results_so_far();
  std::set<std::string> busy;
  for (std::size_t place = 0; place < nodes_.size(); ++place) {
    const auto& suspect = nodes_[place];
    if (now.cleared.contains(suspect) || now.retest.contains(suspect)) continue;
    const auto can_partner = [&](std::size_t other) {
      return other < nodes_.size() && now.cleared.contains(nodes_[other]) && !busy.contains(nodes_[other]) &&
             !have_met(suspect, nodes_[other]);
    };
    // The nearest by name is likely to hang on the same switch.
    for (std::size_t distance = 1; distance < nodes_.size() && busy.size() < now.cleared.size(); ++distance) {
      const auto other = can_partner(place - distance) ? place - distance : place + distance;
      if (!can_partner(other)) continue;
      busy.insert(round.emplace_back(PairTrial{suspect, nodes_[other]}).other);
      break;
    }
  }
  // Of three nodes, one could be in every trial so far, and so have set the standard itself.
  for (std::size_t first = 0; round.empty() && nodes_.size() == 3 && first < 3; ++first) {
    if (const auto& second = nodes_[(first + 1) % 3]; !have_met(nodes_[first], second))
      round.push_back({nodes_[first], second});
  }
  return round;
}

std::map<std::string, Problem> Pairing::problems() const {
  const auto now = results_so_far();
  std::map<std::string, Problem> problems;
  for (const auto& node : nodes_) {
    if (now.cleared.contains(node)) continue;
    if (!now.latest.contains(node)) {
      problems[node] = Problem::inconclusive(
          "no other node with the same GPUs passed, so no all-reduce between nodes was tried");
      continue;
    }
    const bool is_retested = now.retest.contains(node);
    const PairTrial& trial = *(is_retested ? now.retest : now.latest).at(node);
    const auto partner = partner_in(trial, node);
    const auto outcome = trial.status == Status::pass
                             ? fmt::format("{:.1f} GB/s, expected {:.1f}", trial.busbw, now.reference)
                             : "the all-reduce did not pass: " + trial.reason;
    const auto message =
        fmt::format("{} to {}: {}. {}", node, partner, outcome,
                    is_retested ? partner + " is fine with other nodes"
                                : "No healthy node was available to tell which of the two is at fault");
    if (!is_retested || trial.status == Status::inconclusive || trial.status == Status::skip) {
      problems[node] = Problem::inconclusive(message);
    } else {
      problems[node] = Problem::failure(
          finding(trial.status == Status::pass ? codes::performance_nccl_bandwidth : finding_type(trial.code),
                  message));
    }
  }
  return problems;
}

}  // namespace gpuvet
