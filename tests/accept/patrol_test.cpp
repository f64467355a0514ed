// The rules of the patrol, against the Slurm in memory.
#include "harness/accept/hook_rules.hpp"
#include "tests/accept/accept_in_memory.hpp"

namespace gpuvet::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class PatrolRules : public AcceptInMemory {
 protected:
  PatrolRules() {
    options.limits.takes_only_idle = options.drains_failed = true;
    options.older_than_days = 7;
  }

  Words queued() { return mapped(plan().to_queue, &SlurmNode::name); }
};

TEST_F(PatrolRules, APassIsTestedAgainOnceTheRulesOrTheProfileHaveChanged) {
  EXPECT_EQ(command(), all);
  EXPECT_THAT(command(), IsEmpty());
  options.site.rules.requirements.push_back({.rule = Message{{"gpus", 8}}});
  EXPECT_EQ(command(), all);
  EXPECT_THAT(command(), IsEmpty());
  options.profile = "{}";
  EXPECT_EQ(command(), all);
}

TEST_F(PatrolRules, ADrainedNodeIsNotListedAsPassedButABusyOneIs) {
  command();
  slurm.drain("n1", "bad fan");
  busy = {"n2"};
  EXPECT_THAT(mapped(plan().not_to_test, &NodeResult::verdict),
              ElementsAre(Status::skip, Status::pass, Status::pass));
}

TEST_F(PatrolRules, ABusyNodeGetsAJobOnceItsTestIsTwiceAsOldAsAllowed) {
  command();
  const auto twice = 14 * seconds_per_day;
  journal->records.at("n1").last_test->time -= twice - 3600;
  journal->records.at("n2").last_test->time -= twice + 3600;
  journal->save();
  busy = {"n1", "n2", "n3"};
  EXPECT_THAT(queued(), ElementsAre("n2"));
}

TEST_F(PatrolRules, AFaultThatTheLimitHeldBackDrainsOnlyIfANewTestFindsIt) {
  broken = {"n1", "n2", "n3"};
  EXPECT_EQ(command(), all);
  EXPECT_THAT(drained(), ElementsAre("n1"));
  EXPECT_THAT(command(), IsEmpty()) << "there is still no room";

  broken = {"n3"};
  busy = {"n3"};
  slurm.resume("n1");
  EXPECT_THAT(queued(), ElementsAre("n3"));
  EXPECT_THAT(command(), ElementsAre("n1", "n2"));
  EXPECT_THAT(drained(), IsEmpty());
  busy.clear();
  EXPECT_THAT(command(), ElementsAre("n3"));
  EXPECT_THAT(drained(), ElementsAre("n3"));
}

TEST_F(PatrolRules, AFaultThatSomeoneElseHasResumedStaysOpenUntilATest) {
  options.site.rules.max_drained_percent = 100;
  broken = {"n1", "n2", "n3"};
  command();
  slurm.resume("n[1-3]");
  reservations.create_for_maintenance("gpuvet-retest-1", {"n2"});
  busy = {"n1"};
  EXPECT_THAT(queued(), ElementsAre("n1"));
  const auto with_faults = [&] {
    return filtered(all, [&](const std::string& node) { return !journal->records.at(node).faults.empty(); });
  };
  EXPECT_EQ(with_faults(), all);

  reservations.remove("gpuvet-retest-1");
  busy.clear();
  broken = {"n1"};
  EXPECT_EQ(command(), all);
  EXPECT_THAT(with_faults(), ElementsAre("n1"));
  EXPECT_THAT(drained(), ElementsAre("n1"));
}

TEST_F(PatrolRules, ANodeIsTestedAfterAHealthChecksDrainAnOutageOrTheEndOfAWaiver) {
  options.site.rules.max_drained_percent = 100;
  command();
  slurm.drain("n1", "gpuvet: hardware.xid: Xid 62");
  const auto fail = [&](const std::string& node, const Finding& found) -> Fault& {
    auto& record = journal->records.at(node);
    learn(record, {.verdict = Status::fail, .faults = {fault_of(found)}}, std::time(nullptr));
    return record.faults.front();
  };
  fail("n2", finding(codes::hardware_node_failed, "it went down"));
  auto& waived = fail("n3", finding(codes::hardware_nvlink, "a link is down"));
  waived.waived = "RMA";
  waived.waived_until = "2020-01-01";
  journal->records.at("n3").rules = "with the waiver";
  journal->save();
  busy = {"n3"};
  EXPECT_THAT(queued(), ElementsAre("n3"));
  EXPECT_THAT(command(), IsEmpty());
  EXPECT_THAT(drained(), ElementsAre("n1", "n2"));

  slurm.resume("n[1-2]");
  busy.clear();
  EXPECT_EQ(command(), all);
  for (const auto& node : all) EXPECT_THAT(journal->records.at(node).faults, IsEmpty()) << node;
  EXPECT_THAT(command(), IsEmpty());
}

TEST_F(PatrolRules, ItIsSilentWhileTheLastOneStillRuns) {
  journal->save();
  const Words accept{"env", "PATH=/none", program, "accept",   "--nodes",
                     "n1",  "--submit",   "--out", options.out};
  const auto patrol = execute(accept + Words{"--idle"});
  EXPECT_EQ(patrol.status, 0);
  EXPECT_EQ(patrol.out + patrol.err, "");
  EXPECT_THAT(execute(accept).err, HasSubstr("another `gpuvet accept`"));
}

TEST_F(PatrolRules, TheWaiversAndTheLimitOfTheHooksSiteFileHold) {
  const auto file = (folder() / "site.toml").string();
  take_rules_of_hooks(options.site, file);
  EXPECT_FALSE(options.site.rules.has_tables());
  write("site.toml",
        "max_drained_percent = 50\nruntime = 'podman'\n"
        "[[waiver]]\ncode = 'hardware.nvlink'\nuntil = 2999-01-01\nreason = 'RMA'\n");
  take_rules_of_hooks(options.site, file);
  const auto planned = plan();
  EXPECT_EQ(planned.terms_for("n1").max_drained_percent, 50);
  EXPECT_THAT(planned.script_for({planned.to_test.front()}, options.out).text(),
              testing::AllOf(HasSubstr("--site=" + file), HasSubstr("--runtime=none")));
}

}  // namespace
}  // namespace gpuvet::test
