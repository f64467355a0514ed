#include "harness/fabric/result.hpp"

#include <gmock/gmock.h>

#include "harness/judge/between_nodes.hpp"
#include "tests/fabric/invented_fabric.hpp"

namespace gpuvet::test {
namespace {

/// One command on the first `named` of twelve nodes, which hang on four switches.
FabricResult result_of_command(std::size_t named, const std::vector<InventedFault>& faults,
                               const std::optional<FabricResult>& earlier = {}) {
  InventedFabric fabric;
  fabric.has_floor = true;
  fabric.faults = faults;
  fabric.add_switch("spine", "");
  for (const char* leaf : {"s1", "s2", "s3", "s4"}) fabric.add_switch(leaf, "spine", 3);
  FabricSetting setting{.topology = "tree", .all_nodes = fabric.nodes(), .earlier = earlier};
  for (; fabric.nodes().size() > named; fabric.nodes().pop_back())
    setting.left_out[fabric.nodes().back()] = false;
  return result_of_fabric(fabric.scope, fabric.play(), setting);
}

TEST(FabricResults, ASwitchStaysAtFaultUntilAJobThroughItHasBeenGood) {
  const auto first = result_of_command(12, {{InventedFault::uplinks, "s4"}});
  ASSERT_EQ(first.verdict, Status::fail);
  EXPECT_EQ(result_of_command(12, {{InventedFault::uplinks, "s4"}}, first).faults.size(), 1);
  const auto elsewhere = result_of_command(9, {}, first);
  EXPECT_EQ(elsewhere.verdict, Status::fail);
  EXPECT_EQ(elsewhere.faults.at(0).finding.subject.switch_name, "s4");
  EXPECT_TRUE(elsewhere.closed_faults.empty());
  const auto repaired = result_of_command(12, {}, elsewhere);
  EXPECT_EQ(repaired.verdict, Status::pass);
  for (const auto& later : {repaired, result_of_command(12, {}, repaired)}) {
    ASSERT_EQ(later.closed_faults.size(), 1);
    EXPECT_EQ(later.closed_faults.front().finding.subject.switch_name, "s4");
  }
}

TEST(FabricResults, ACommandOnFewerNodesDoesNotFinishAnInterruptedOne) {
  const FabricResult interrupted;
  EXPECT_EQ(result_of_command(9, {}, interrupted).verdict, Status::inconclusive);
  EXPECT_EQ(result_of_command(12, {}, interrupted).verdict, Status::pass);
}

TEST(FabricResults, APassDoesNotOutliveTheChecksOfItsNodesButAFaultDoes) {
  const auto passed = result_of_command(12, {});
  const auto& nodes = passed.tests.back().nodes;
  ASSERT_EQ(nodes.size(), 12);
  const std::set all(nodes.begin(), nodes.end());
  EXPECT_FALSE(without_outdated_passes(passed, all).has_value());
  EXPECT_EQ(without_outdated_passes(passed, {"other"}).value_or(FabricResult{}).reason, passed.reason);

  const auto rest = without_outdated_passes(passed, {nodes.front()}).value_or(FabricResult{});
  EXPECT_EQ(rest.verdict, Status::pass);
  for (const auto& test : rest.tests) EXPECT_THAT(test.nodes, testing::Not(testing::Contains(nodes.front())));
  EXPECT_THAT(rest.not_tested, testing::Contains(testing::HasSubstr("without --fabric")));

  const auto failed = result_of_command(12, {{InventedFault::uplinks, "s4"}});
  EXPECT_EQ(without_outdated_passes(failed, all).value_or(FabricResult{}).verdict, Status::fail);
}

TEST(FabricResults, APairWithinAGroupCrossesTheHighestSwitch) {
  EXPECT_EQ(furthest_from_first({"top.s1.n1", "top.s2.n2", "top.s2.n3", "top.s1.n4"}), 2);
  EXPECT_EQ(furthest_from_first({"", "", ""}), 2);
}

TEST(FabricResults, TheFloorAllowsForTheStepsOfAHugeRingAndTheSitesIsForTwoNodes) {
  const NodeBandwidth offer{.gbs = 400, .least_share = 0.75, .required_gbs = 350};
  const auto floor_for = [&](int nodes) {
    return busbw_with_floor(0, "", 8 * nodes, std::vector(static_cast<std::size_t>(nodes), offer),
                            512U << 20U)
        .min;
  };
  EXPECT_EQ(floor_for(2), 350);
  EXPECT_EQ(floor_for(4), 300);
  EXPECT_GT(floor_for(8), 75);
  EXPECT_LT(floor_for(1024), 5);
}

}  // namespace
}  // namespace gpuvet::test
