// `gpuvet teardown -- COMMAND`.
#include "tests/support/program.hpp"

namespace gpuvet::test {
namespace {

class UsersCommand : public ProgramTest {
 protected:
  Outcome teardown(const Words& options, const Words& command) {
    return execute(Words{program, "teardown", "--simulate", small_dgx(), "--after", "0.3", "--grace", "2",
                         "--out", out()} +
                   options + Words{"--"} + command);
  }
};

TEST_F(UsersCommand, AProgramThatCleansUpPassesOnTheHostAndInContainers) {
  const auto host = teardown({}, {"simulated-training", "--stubborn-child"});
  ASSERT_THAT(host, Passes());
  EXPECT_THAT(host.report["checks"][0]["measurements"].dump(), HasSubstr("memory_released"));

  const auto inside = teardown(
      {"--gpu-flag", "both", "--runtime-arg=--bind=" + (build_folder / "lib/gpuvet/simulator:/opt").string()},
      {"/opt/simulated-training"});
  EXPECT_THAT(inside, Passes());
  EXPECT_EQ(inside.checks("teardown.command").size(), 2);
  EXPECT_EQ(inside.statuses("teardown.command", "host"), "");
}

TEST_F(UsersCommand, WhatStaysBehindIsTheProgramsFaultAndIsEnded) {
  const auto outcome = teardown({"--signal", "term"}, {"simulated-training", "--stubborn-child"});
  ASSERT_THAT(outcome, EndsWith(1, "teardown.leftover-process"));
  EXPECT_THAT(outcome.first_finding().value("message", ""),
              testing::ContainsRegex("data-loader .* 2 s after SIGTERM"));
  EXPECT_EQ(outcome.first_finding()["action"], "fix-job");
}

TEST_F(UsersCommand, ASignalThatIsIgnoredOrNeverPassedOnIsNamed) {
  const auto deaf = teardown({}, {"simulated-training", "--ignore-sigint"});
  EXPECT_THAT(deaf, EndsWith(1, "teardown.signal-ignored"));
  EXPECT_THAT(deaf.first_finding().value("message", ""), HasSubstr("ignores it"));
  const auto wrapped = teardown({}, {"sh", "-c", "trap : INT; \"$0\" compute train; exit",
                                     build_folder / "lib/gpuvet/simulator/tenant"});
  EXPECT_THAT(wrapped, EndsWith(1, "teardown.signal-ignored"));
  EXPECT_THAT(wrapped.first_finding().value("message", ""), HasSubstr("never got it"));
}

TEST_F(UsersCommand, ALeakIsTheNodesFault) {
  const auto outcome = teardown({"--fault", "teardown-leak:gpu=1"}, {"simulated-training"});
  ASSERT_THAT(outcome, EndsWith(1, "teardown.memory-not-released"));
  EXPECT_EQ(outcome.first_finding()["subject"]["gpu"], 1);
}

TEST_F(UsersCommand, AProgramThatNeverHoldsAGpuProvesNothing) {
  const auto ended = teardown({}, {"sh", "-c", "echo no such dataset; exit 4"});
  EXPECT_EQ(ended.status, 3);
  EXPECT_THAT(ended.report["checks"][0].value("reason", ""),
              testing::ContainsRegex("status 4.*no such dataset"));
  EXPECT_EQ(teardown({"--timeout", "3"}, {"sleep", "60"}).statuses("teardown.command"), "inconclusive");
  EXPECT_EQ(teardown({}, {"no-such-program"}).status, 2);
}

}  // namespace
}  // namespace gpuvet::test
