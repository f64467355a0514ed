#include "harness/accept/pairs.hpp"

#include <gmock/gmock.h>

#include <random>

#include "harness/model/catalogue.hpp"

namespace gpuvet {
namespace {

struct Tournament {
  /// Each node's status, as "pass" or a finding's code.
  std::vector<std::string> verdicts;
  int rounds = 0;
};

/// A pair is as fast as its slower node, give or take 5%. One with a rate of 0 times out.
Tournament play_pairs(const std::vector<double>& rates) {
  std::vector<std::string> names;
  for (std::size_t node = 0; node < rates.size(); ++node) names.push_back(std::to_string(node));
  std::mt19937 random{static_cast<unsigned>(rates.size())};
  Pairing pairing{names};
  Tournament played;
  for (auto round = pairing.next_round(); !round.empty(); round = pairing.next_round(), ++played.rounds) {
    std::set<std::string> busy;
    for (auto trial : round) {
      EXPECT_TRUE(busy.insert(trial.one).second && busy.insert(trial.other).second) << "the pairs overlap";
      trial.busbw = std::min(rates[std::stoul(trial.one)], rates[std::stoul(trial.other)]) *
                    std::uniform_real_distribution{0.95, 1.05}(random);
      trial.status = trial.busbw > 0 ? Status::pass : Status::fail;
      trial.code = "nccl.timeout";
      pairing.record(trial);
    }
  }
  const auto problems = pairing.problems();
  for (const auto& name : names) {
    const auto found = problems.find(name);
    played.verdicts.emplace_back(found == problems.end() ? "pass" : "inconclusive");
    if (found != problems.end() && found->second.front().finding)
      played.verdicts.back() = found->second.front().finding->code;
  }
  return played;
}

TEST(Pairs, ThePartnerOfANodeThatWasDrainedAsSlowIsNotBlamedWithIt) {
  const auto statuses = [](const std::set<std::string>& suspects) {
    Pairing pairing{{"a", "b"}};
    PairTrial trial{"a", "b", Status::fail, "it is slow"};
    const auto slow =
        finding(codes::performance_nccl_bandwidth, "slow").advising(Action::fix_config, "Look.");
    trial.network_findings = {{"a", {slow}}, {"b", {slow}}};
    pairing.record(trial);
    auto problems = pairing.problems();
    spare_partner_of_suspect(problems, suspects);
    return std::pair{problems.at("a").front().status, problems.at("b").front().status};
  };
  EXPECT_EQ(statuses({"a"}), std::pair(Status::fail, Status::inconclusive));
  EXPECT_EQ(statuses({}), std::pair(Status::fail, Status::fail));
  EXPECT_EQ(statuses({"a", "b"}), std::pair(Status::fail, Status::fail));
}

TEST(Pairs, OneBadNodeIsBlamedWhereverItStands) {
  for (std::size_t count = 3; count <= 9; ++count) {
    for (std::size_t bad = 0; bad < count; ++bad) {
      for (const auto& [rate, code] :
           {std::pair{65.0, "performance.nccl-bandwidth"}, std::pair{0.0, "nccl.timeout"}}) {
        std::vector rates(count, 100.0);
        std::vector<std::string> expected(count, "pass");
        rates[bad] = rate;
        expected[bad] = code;
        const auto played = play_pairs(rates);
        EXPECT_EQ(played.verdicts, expected);
        EXPECT_LE(played.rounds, count % 2 == 0 ? 2 : 3);
      }
    }
  }
}

TEST(Pairs, HealthyNodesPassInOneRoundAndSeveralBadOnesAreAllFound) {
  const auto healthy = play_pairs(std::vector(500, 100.0));
  EXPECT_THAT(healthy.verdicts, testing::Each("pass"));
  EXPECT_EQ(healthy.rounds, 1);
  const std::string slow = "performance.nccl-bandwidth";
  EXPECT_THAT(play_pairs({50, 100, 100, 50, 100, 100, 50, 50}).verdicts,
              testing::ElementsAre(slow, "pass", "pass", slow, "pass", "pass", slow, slow));
}

TEST(Pairs, TwoSlowNodesThatSpoilTheFirstRoundDoNotTakeTheOthersWithThem) {
  const std::set<std::string> slow{"a", "c"};
  Pairing pairing{{"a", "b", "c", "d"}};
  for (auto round = pairing.next_round(); !round.empty(); round = pairing.next_round()) {
    for (auto trial : round) {
      const bool is_slow = slow.contains(trial.one) || slow.contains(trial.other);
      trial.status = is_slow ? Status::fail : Status::pass;
      trial.busbw = is_slow ? 50 : 100;
      for (const auto& node : {trial.one, trial.other})
        trial.network_findings[node] = {{.code = "performance.nccl-bandwidth", .action = Action::fix_config}};
      pairing.record(trial);
    }
  }
  EXPECT_EQ(pairing.problems().size(), 2);
  for (const auto& node : slow)
    EXPECT_EQ(pairing.problems().at(node).front().finding->action, Action::repair);
}

TEST(Pairs, APairThatIsSlowOnlyBesideTheOthersIsShownAsFailed) {
  Pairing pairing{{"a", "b", "c", "d"}};
  pairing.record({"a", "b", Status::pass, "", 100});
  pairing.record({"c", "d", Status::pass, "", 70});
  EXPECT_EQ(pairing.judged_trials()[0].status, Status::pass);
  EXPECT_EQ(pairing.judged_trials()[1].status, Status::fail);
}

TEST(Pairs, WithoutAProvenPartnerNobodyIsBlamedOrPassed) {
  for (const auto& rates : std::vector<std::vector<double>>{{100}, {100, 0}, {0, 0, 0, 0}})
    EXPECT_THAT(play_pairs(rates).verdicts, testing::Each("inconclusive"));
}

}  // namespace
}  // namespace gpuvet
