// Runs the rounds that the fabric's planner asks for, and adds what they show to the nodes' results and
// records.
//
// Wherever it is stopped or killed, each finished round is in the store, and each job of the open round is in
// the journal. A fault of the fabric stays in the fleet's report until a job through its parts has been good.
#pragma once

#include "harness/accept/fabric_store.hpp"
#include "harness/accept/pair_tests.hpp"
#include "harness/fabric/planner.hpp"
#include "harness/fabric/result.hpp"

namespace gpuvet {

class FabricTests {
 public:
  FabricTests(const AcceptancePlan& plan, Journal& journal, TestJobs& jobs, PairTests& pairs,
              Interruption& interruption, const AcceptanceNews& news);

  /// From the report of an earlier command in the folder.
  void recall(const std::optional<FabricResult>& earlier);
  /// As PairTests::run(), which is its first stage.
  void run(const Fleet& fleet, const std::vector<NodeResult*>& to_prove);

  /// Nothing if no command in this folder has asked for it.
  [[nodiscard]] const std::optional<FabricResult>& result() const { return result_; }
  /// Those of the first stage.
  [[nodiscard]] const std::vector<PairTrial>& trials() const { return trials_; }

 private:
  [[nodiscard]] FabricScope scope_of(const std::vector<NodeResult>& taking_part) const;
  /// False after a signal.
  bool run_rounds(const FabricPlanner& planner, FabricStore& store);
  void note_what_nodes_did(const FabricConclusion& conclusion, const std::vector<NodeResult*>& own);
  [[nodiscard]] FabricSetting setting_of(const Fleet& fleet,
                                         const std::vector<NodeResult>& taking_part) const;
  /// Empty after a signal.
  std::vector<TestedGroup> run_round(std::vector<GroupTest> groups, const FabricStore& store);
  [[nodiscard]] JobRequest request_for(const GroupTest& group, const FabricStore& store);
  FollowUp judge_group(TestedGroup& test, const JobEnd& end, const fs::path& folder);

  const AcceptancePlan& plan_;
  Journal& journal_;
  TestJobs& jobs_;
  PairTests& pairs_;
  Interruption& interruption_;
  const AcceptanceNews& news_;
  std::optional<FabricResult> earlier_;
  std::optional<FabricResult> result_;
  std::vector<PairTrial> trials_;
};

}  // namespace gpuvet
