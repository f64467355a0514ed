// A site's checks, and the preflight function.
#include <csignal>
#include <thread>

#include "gpuvet/preflight.hpp"
#include "harness/model/report.hpp"
#include "tests/support/program.hpp"

namespace gpuvet::test {
namespace {

using testing::IsEmpty;

class SiteChecks : public ProgramTest {
 protected:
  const std::string site_program = build_folder / "tests/gpuvet_site_program";

  Outcome only(const std::string& glob, const Words& options = {}) {
    return execute(Words{site_program, "run", "--simulate", small_dgx(), "--out", out(), "--only", glob} +
                   options);
  }
};

TEST_F(SiteChecks, AKernelRunsOnEachGpuInEachModeAndAFaultReachesIt) {
  const auto healthy = only("site.saxpy", {"--gpu-flag", "both", "--only", "site.room_in_tmp"});
  ASSERT_THAT(healthy, Passes());
  EXPECT_EQ(healthy.checks("site.saxpy").size(), 2 * 3);
  EXPECT_EQ(healthy.checks("site.room_in_tmp", "nv").at(0)["measurements"][0]["name"], "site_free_in_tmp");

  const auto faulty = only("site.saxpy", {"--fault", "sm-wrong:gpu=1,sm=3"});
  ASSERT_EQ(faulty.codes(), Words{"site.saxpy"});
  EXPECT_EQ(faulty.first_finding().at("subject").at("gpu"), 1);
  EXPECT_EQ(faulty.first_finding().at("action"), "repair");
  EXPECT_EQ(faulty.statuses("site.saxpy/gpu0"), "pass");
}

TEST_F(SiteChecks, ABrokenLayerBelowIsNamedInstead) {
  const auto outcome = only("site.fails_on_gpu1", {"--fault", "driver-crash:gpu=1"});
  EXPECT_EQ(outcome.codes(), Words{"runtime.crash"});
  EXPECT_EQ(outcome.statuses("site.Fails_on_gpu1/gpu1"), "skip");
}

TEST_F(SiteChecks, AFailureIsInEveryReportAndTheStockProgramMergesIt) {
  const auto metrics = folder() / "site.prom";
  const auto outcome = only("site.fails_*", {"--gpu-flag", "nv", "--prometheus", metrics});
  EXPECT_EQ(outcome.codes(), (Words{"site.fails-on-gpu1", "site.fails-in-nv"}));
  EXPECT_EQ(outcome.statuses("site.fails_in_nv", "host"), "pass");
  EXPECT_THAT(read_file(out() + "/report.html").value_or(""), HasSubstr("&lt;b&gt;not here"));
  EXPECT_THAT(read_file(metrics).value_or(""), HasSubstr("site.fails-on-gpu1"));
  expect_valid_json_report();

  fs::rename(out(), folder() / "run");
  EXPECT_THAT(execute({program, "report", folder() / "run", "--out", out()}),
              EndsWith(1, "site.fails-on-gpu1"));
}

TEST_F(SiteChecks, OneThatNeedsNoGpuRunsInTheHealthCheckAndItsOwnWordsLeadTheReason) {
  const Words hook{site_program, "hook", "health", "--timeout", "0.1", "--simulate", small_dgx()};
  EXPECT_EQ(execute(hook).status, 0);
  for (const char* trouble : {"ne", "false", "eq", "fail"}) {
    environment["LICENCE"] = trouble;
    EXPECT_THAT(execute(hook).out, testing::StartsWith("gpuvet: site.licence: the licence has ended"))
        << trouble;
  }
}

TEST_F(SiteChecks, ItsOwnHangOrCrashFailsTheRunButNotTheNode) {
  const auto outcome = only("site.hangs/gpu0", {"--only", "site.crashes/gpu0", "--only", "site.saxpy"});
  ASSERT_THAT(outcome.codes(), testing::UnorderedElementsAre("runtime.hang", "runtime.crash"));
  for (const auto& found : outcome.report.at("findings")) EXPECT_EQ(found.at("action"), "fix-config");
  EXPECT_THAT(outcome.out, HasSubstr("Mend the check."));
  EXPECT_EQ(outcome.statuses("site.saxpy"), "pass");
}

TEST_F(SiteChecks, OneThatGivesNoAnswerNeverPasses) {
  for (const char* name : {"site.exits", "site.throws", "site.wants_a_gpu", "site.records_nonsense"}) {
    const auto outcome = only(name);
    EXPECT_EQ(outcome.status, 3) << name;
    EXPECT_EQ(outcome.statuses("site."), "inconclusive") << name;
  }
  EXPECT_EQ(only("site.skips", {"--require", "site.skips"}).status, 1);

  environment["WITH_PLAIN_TEST"] = "1";
  const auto refused = only("site.saxpy");
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, HasSubstr("GPUVET_SITE_CHECK"));
}

TEST_F(SiteChecks, ItsLevelAndModesHoldAndWhatItPrintsDoesNoHarm) {
  const auto outcome = only("site.chatters", {"--gpu-flag", "nv"});
  EXPECT_THAT(outcome, Passes());
  EXPECT_THAT(outcome.checks("site.", "nv"), IsEmpty());
  EXPECT_EQ(only("site.chatters", {"--level", "quick"}).status, 2);
}

class Preflight : public ProgramTest {
 protected:
  PreflightOptions on_small_node(const Words& more = {}) {
    return {.arguments = Words{"--simulate", small_dgx()} + more};
  }

  static std::string signal_state() {
    const auto status = read_file("/proc/thread-self/status").value_or("");
    const auto start = status.find("SigBlk");
    return status.substr(start, status.find("Cap", start) - start);
  }
};

TEST_F(Preflight, GivesTheResultModelAndLeavesTheApplicationAlone) {
  const auto before = std::pair{signal_state(), current_environment()};
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  const auto report = preflight(on_small_node({"--fault", "peer-corrupt:gpu=1,peer=0"}));
  EXPECT_EQ(testing::internal::GetCapturedStdout() + testing::internal::GetCapturedStderr(), "");

  EXPECT_EQ(report.verdict, Status::fail);
  EXPECT_EQ(report.level, Level::quick);
  ASSERT_EQ(report.findings.size(), 1);
  EXPECT_EQ(report.findings.front().code, "peer.corruption");
  EXPECT_EQ(report.findings.front().subject.gpu->uuid, report.gpus.at(1).uuid);
  EXPECT_EQ(before, std::pair(signal_state(), current_environment()));
}

TEST_F(Preflight, ServesAnApplicationThatIgnoresItsChildrenAndHasNoStreams) {
  const auto outcome = execute({"bash", "-c", R"(trap '' CHLD; exec "$@" <&- 2>&-)", "bash",
                                build_folder / "tests/gpuvet_application", "--simulate", small_dgx()});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out, "training on 2 GPUs\n");
}

TEST_F(Preflight, RefusesBadOptionsAndNeverPassesWithoutARun) {
  EXPECT_THAT([&] { std::ignore = preflight(on_small_node({"--only", "nothing"})); },
              testing::ThrowsMessage<std::invalid_argument>(HasSubstr("matches no check")));
  EXPECT_EQ(preflight(on_small_node({"--list"})).verdict, Status::inconclusive);
  EXPECT_EQ(preflight({.expected_gpus = 3, .arguments = on_small_node().arguments}).verdict, Status::fail);
  for (const char* absent_or_wrong : {"/nonexistent/gpuvet", "/bin/true"}) {
    const auto report = preflight({.program = absent_or_wrong});
    EXPECT_EQ(report.verdict, Status::inconclusive);
    EXPECT_THAT(report.reason, HasSubstr("no report"));
  }
}

TEST_F(Preflight, CanBeStopped) {
  Report report;
  std::jthread caller{[&](const std::stop_token& stop) {
    auto options = on_small_node({"--fault", "nccl-hang:gpu=0", "--timeout", "600", "--out", out()});
    options.stop = stop;
    report = preflight(options);
  }};
  poll_until(deadline_in(60), [&] { return path_exists(out() + "/report.json"); });
  caller.request_stop();
  caller.join();

  EXPECT_EQ(report.verdict, Status::inconclusive);
  EXPECT_EQ(report.interrupted_by, SIGTERM);
}

}  // namespace
}  // namespace gpuvet::test
