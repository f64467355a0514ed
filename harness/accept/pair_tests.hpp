// The jobs between nodes of one acceptance, and what they add to the nodes' results and records.
#pragma once

#include "harness/accept/pair_jobs.hpp"
#include "harness/accept/test_jobs.hpp"

namespace gpuvet {

class PairTests {
 public:
  PairTests(const AcceptancePlan& plan, Journal& journal, TestJobs& jobs, ReservationControl& reservations,
            Interruption& interruption, const AcceptanceNews& news)
      : plan_{plan},
        journal_{journal},
        jobs_{jobs},
        reservations_{reservations},
        interruption_{interruption},
        news_{news} {}

  /// `fleet` has every node of the folder. `to_prove` are the results of those whose network is to be proved,
  /// and they get the blame.
  void run(const Fleet& fleet, const std::vector<NodeResult*>& to_prove);

  /// Those of this command.
  [[nodiscard]] const std::vector<PairTrial>& trials() const { return trials_; }

  // The test of the fabric takes these steps too.
  /// Leaves out each node that is the only one of its kind. It owes no job between nodes.
  std::vector<NodeResult*> with_partners(const Fleet& fleet, const std::vector<NodeResult*>& to_prove);
  [[nodiscard]] PairCandidates candidates_in(const Fleet& fleet,
                                             const std::vector<NodeResult*>& to_prove) const;
  /// Lets our jobs run on this node.
  SlurmNode reach(const std::string& name);
  /// Without problems, the node's network has passed.
  void blame(NodeResult& result, std::vector<Problem> problems);

 private:
  [[nodiscard]] bool is_of_own_kind(const NodeResult& node, const Fleet& fleet) const;
  /// Tells whether there was anything to try.
  bool try_round(int round, std::vector<Pairing>& pairings);
  FollowUp judge_pair(const JobRequest& request, const JobEnd& end, Pairing& pairing);

  const AcceptancePlan& plan_;
  Journal& journal_;
  TestJobs& jobs_;
  ReservationControl& reservations_;
  Interruption& interruption_;
  const AcceptanceNews& news_;
  std::vector<PairTrial> trials_;
  bool is_flexible_ = false;
};

}  // namespace gpuvet
