// The first stage of the fabric's test on its own: pairs of nodes, without a topology, and whom they blame.
#pragma once

#include <map>
#include <set>

#include "harness/fabric/narrowing.hpp"
#include "harness/model/fleet.hpp"

namespace gpuvet {

/// For a node that has been in no good trial. It is blamed only if its partner is good.
std::vector<Problem> problems_after(const std::string& node, const PairTrial& trial, bool is_partner_good);

/// Two nodes cannot tell which of them is slow. If one was drained for that, the other is not blamed.
void spare_partner_of_suspect(std::map<std::string, std::vector<Problem>>& problems,
                              const std::set<std::string>& suspects);

/// For nodes that are alike in GPU model and count, so that their figures can be compared.
class Pairing {
 public:
  /// Neighbours in the list are paired first.
  explicit Pairing(std::vector<std::string> nodes) : nodes_{std::move(nodes)} {}

  /// Disjoint pairs, without results. Empty once no further trial could tell more.
  [[nodiscard]] std::vector<PairTrial> next_round() const;
  void record(const PairTrial& trial) { trials_.push_back(trial); }
  /// Nothing for a node that has been in a good trial.
  [[nodiscard]] std::map<std::string, std::vector<Problem>> problems() const;
  /// Those so far. One that passed by itself, but is slow beside the others, has failed here.
  [[nodiscard]] std::vector<PairTrial> judged_trials() const;

 private:
  [[nodiscard]] Narrowing narrowed(const std::vector<PairTrial>& judged) const;

  std::vector<std::string> nodes_;
  std::vector<PairTrial> trials_;
};

}  // namespace gpuvet
