#include "harness/run/plan.hpp"

#include <gtest/gtest.h>

#include <map>
#include <set>

#include "harness/base/ranges.hpp"
#include "harness/model/ownership.hpp"

namespace gpuvet::test {
namespace {

std::vector<Gpu> invented_gpus(std::size_t count) {
  std::vector<Gpu> gpus;
  for (std::size_t i = 0; i < count; ++i)
    gpus.push_back({.label = "gpu" + std::to_string(i), .uuid = std::to_string(i)});
  return gpus;
}

TEST(Planning, EveryOrderedPairComesOnceInRoundsOfDisjointPairs) {
  for (std::size_t count = 2; count <= 16; ++count) {
    const auto pairs = filtered(plan_checks({.only = {"peer.integrity"}}, {invented_gpus(count)}),
                                &PlannedCheck::is_selected);
    const auto names = mapped(pairs, [](const PlannedCheck& check) { return check.assignment.name; });
    ASSERT_EQ(std::set(names.begin(), names.end()).size(), count * (count - 1));
    ASSERT_EQ(names.size(), count * (count - 1));

    const std::size_t per_round = count / 2 * 2;
    for (std::size_t start = 0; start < pairs.size(); start += per_round) {
      std::set<std::string> senders;
      for (std::size_t i = start; i < start + per_round; ++i)
        senders.insert(pairs[i].assignment.gpus.front().label);
      EXPECT_EQ(senders.size(), per_round) << count << " GPUs, from " << start;
    }
  }
}

/// The GPUs of each selected check.
std::map<std::string, std::vector<Gpu>> gpus_of_checks(const RunOptions& options,
                                                       const std::vector<Gpu>& all) {
  std::map<std::string, std::vector<Gpu>> gpus;
  for (const auto& check : filtered(plan_checks(options, {all}), &PlannedCheck::is_selected))
    gpus[check.assignment.name] = check.assignment.gpus.empty() ? all : check.assignment.gpus;
  return gpus;
}

TEST(Planning, SideBySideEachSignalStillReachesEveryGpuAndAnAllReduce) {
  for (std::size_t count = 2; count <= 16; ++count) {
    const auto all = invented_gpus(count);
    const auto gpus = gpus_of_checks({.level = Level::standard, .only = {"teardown"}}, all);
    for (const std::string check : {"teardown.sigint/", "teardown.sigterm/", "teardown.sigkill/"}) {
      std::vector<Gpu> reached;
      for (const char* scenario : {"idle", "kernel", "forked_child"})
        append(reached, gpus.at(check + scenario));
      EXPECT_TRUE(without(all, reached).empty()) << check << count;
      EXPECT_EQ(reached.size(), count < 3 ? 3 * count : count) << check << count;
      EXPECT_GE(gpus.at(check + "all_reduce").size(), 2) << check << count;
    }
    EXPECT_EQ(gpus.at("teardown.sigint/all_reduce").size(), count);
  }
}

TEST(Planning, AScenarioHasAllGpusWhenAloneOrAtTheLongLevel) {
  for (const auto& options : {RunOptions{.only = {"teardown.sigterm/kernel"}},
                              RunOptions{.level = Level::long_, .only = {"teardown.sig*"}}}) {
    const auto gpus = gpus_of_checks(options, invented_gpus(8));
    ASSERT_TRUE(gpus.contains("teardown.sigterm/kernel"));
    for (const auto& [name, own] : gpus) EXPECT_EQ(own.size(), 8) << name;
  }
}

TEST(Planning, PassiveChecksPullInNoGpuWork) {
  for (const auto& check : plan_checks({.only = {"driver", "peer.links"}}, {invented_gpus(4)})) {
    EXPECT_EQ(check.spec().work, Work::judging) << check.assignment.name;
  }
}

TEST(Planning, APairPullsInOnlyItsOwnGpus) {
  const auto plan = plan_checks({.only = {"peer.integrity/gpu1_gpu3"}}, {invented_gpus(4)});
  const auto active =
      filtered(plan, [](const PlannedCheck& check) { return check.spec().work != Work::judging; });
  EXPECT_EQ(
      mapped(active, [](const PlannedCheck& check) { return check.assignment.name; }),
      (std::vector<std::string>{"runtime.kernel/gpu1", "runtime.kernel/gpu3", "peer.integrity/gpu1_gpu3"}));
}

}  // namespace
}  // namespace gpuvet::test
