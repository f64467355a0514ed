// Whenever and however a run is stopped, it leaves true reports and nothing else. The fixture looks for the
// rest.
#include <fmt/format.h>

#include <csignal>

#include "harness/base/process/proc.hpp"
#include "harness/base/process/signals.hpp"
#include "tests/support/program.hpp"
#include "tests/support/watching.hpp"

namespace gpuvet::test {
namespace {

class Interrupting : public ProgramTest {
 protected:
  void expect_true_report(const Outcome& outcome, int signal) {
    EXPECT_EQ(outcome.status, 128 + signal) << outcome.err;
    ASSERT_TRUE(outcome.report.is_object());
    EXPECT_EQ(outcome.report.value("interrupted", ""), signal_name(signal));
    EXPECT_EQ(outcome.report.at("verdict"), "inconclusive") << outcome.out;
    EXPECT_THAT(outcome.codes(), testing::IsEmpty());
    EXPECT_THAT(outcome.statuses(""), HasSubstr("inconclusive"));
    EXPECT_EQ(list_folder(out()).value_or(std::vector<fs::path>{}).size(), 3);
  }
};

class AtARandomMoment : public Interrupting, public testing::WithParamInterface<int> {};

TEST_P(AtARandomMoment, ExitsInTimeWithTrueReports) {
  const int signal = pick(2) == 0 ? SIGINT : SIGTERM;
  const int times = 1 + pick(2);
  const bool to_group = pick(2) == 0;
  // Spread from start-up, through the host's checks, to the containers' teardown. The whole run takes far
  // longer.
  const std::chrono::milliseconds moment{
      pick(std::array{30, 300, 1500, 6000}.at(static_cast<std::size_t>(GetParam() % 4)))};
  SCOPED_TRACE(
      fmt::format("{} {} times, group {}, at {} ms", signal_name(signal), times, to_group, moment.count()));

  Child run{run_command(
      {"--simulate", small_dgx(4), "--gpu-flag", "both", "--fault", "teardown-stuck:gpu=0,mode=nvccli"})};
  await_main(run);
  std::this_thread::sleep_for(moment);
  const auto signalled = Clock::now();
  for (int sent = 0; sent < times; ++sent) {
    kill(to_group ? -run.pid() : run.pid(), signal);
    std::this_thread::sleep_for(std::chrono::milliseconds{pick(30)});
  }
  while (!run.exit_status() && seconds_since(signalled) < 5) Child::wait_for_news({&run});
  EXPECT_TRUE(run.exit_status()) << "still running 5 s after the signal";
  expect_true_report(finish(run), signal);
}

INSTANTIATE_TEST_SUITE_P(Seeded, AtARandomMoment, testing::Range(0, 12));
INSTANTIATE_TEST_SUITE_P(Wide, AtARandomMoment, testing::Range(12, 24));

TEST_F(Interrupting, ASignalToOurGroupSparesAChildThatIsJustLeavingIt) {
  for (int attempt = 0; attempt < 5; ++attempt) {
    Child run{run_command({"--simulate", small_dgx(), "--gpu-flag", "both"})};
    await_main(run);
    for (const auto deadline = deadline_in(0.3); !has_passed(deadline);) kill(-run.pid(), SIGTERM);
    expect_true_report(finish(run), SIGTERM);
  }
}

TEST_F(Interrupting, RanksThatAreStillMeetingLeaveNoSharedMemory) {
  // The simulation outlives the run here, so that its /dev/shm can be looked at.
  const std::string script = R"sh(
      shm=$GPUVET_SIMULATED_NODE/dev/shm
      "$@" &
      until [ -n "$(ls $shm)" ]; do sleep 0.01; done
      kill -INT $!; wait $!; status=$?
      ls $shm >&2; exit $status)sh";
  const auto outcome =
      execute({program, "simulate", small_dgx(), "--fault", "nccl-hang:gpu=0", "--fault", "shm-leak", "--",
               "sh", "-c", script, "sh", program, "run", "--out", out(), "--only", "nccl"});
  expect_true_report(outcome, SIGINT);
  EXPECT_EQ(outcome.err, "");
  expect_valid_json_report();
}

TEST_F(Interrupting, ASignalToEveryProcessBlamesNoGpu) {
  Child run{run_command({"--simulate", small_dgx(4), "--level", "quick", "--fault", "nccl-hang:gpu=1"})};
  await_helper(run, "rank");
  for (const auto& process : descendants_of(run.pid())) kill(process.pid, SIGTERM);
  run.signal(SIGTERM);
  const auto outcome = finish(run);
  EXPECT_THAT(outcome.status, testing::AnyOf(128 + SIGTERM, 3));
  EXPECT_THAT(outcome.codes(), testing::IsEmpty());
}

TEST_F(Interrupting, WhatWasFoundBeforeStaysInTheReport) {
  Child run{run_command({"--simulate", small_dgx(), "--level", "quick", "--fault", "nvlink-down:gpu=1,link=0",
                         "--fault", "nccl-hang:gpu=1"})};
  await_helper(run, "rank");
  run.signal(SIGINT);
  const auto outcome = finish(run);
  EXPECT_THAT(outcome, EndsWith(128 + SIGINT, "hardware.nvlink"));
  EXPECT_EQ(outcome.report.at("verdict"), "fail");
  EXPECT_EQ(outcome.statuses("peer.integrity"), "pass");
}

TEST_F(Interrupting, AfterSigkillOfTheSupervisorAllElseGoesAndNoOldPassRemains) {
  const auto node = small_dgx();
  for (const std::string mode : {"host", "nv"}) {
    ASSERT_THAT(quick(node, {"--only", "driver"}), Passes());
    Child run{run_command({"--simulate", node, "--gpu-flag", "both", "--only", "*/forked_child", "--fault",
                           "teardown-stuck:gpu=0,mode=" + mode})};
    await_helper(run, "rank", mode == "nv");
    std::this_thread::sleep_for(std::chrono::milliseconds{pick(300)});
    run.signal(SIGKILL);
    poll_until(deadline_in(10),
               [] { return std::ranges::all_of(descendants_of(getpid()), &Process::is_dead); });
    const auto outcome = finish(run);
    EXPECT_EQ(outcome.status, -SIGKILL);
    EXPECT_EQ(outcome.report.at("verdict"), "inconclusive");
  }
}

TEST_F(Interrupting, KernelsThatHangSideBySideAreAllEnded) {
  Child run{run_command({"--simulate", small_dgx(3), "--timeout", "600", "--fault", "kernel-hang:gpu=0",
                         "--fault", "kernel-hang:gpu=1", "--fault", "kernel-hang:gpu=2"})};
  EXPECT_TRUE(poll_until(deadline_in(60), [&] { return hung_workers(run).size() == 3; }));
  run.signal(SIGHUP);
  expect_true_report(finish(run), SIGHUP);
}

TEST_F(Interrupting, AWorkerKilledFromOutsideIsInconclusive) {
  Child run{run_command({"--simulate", "single-h100", "--fault", "kernel-hang:gpu=0"})};
  const pid_t worker = await_hung_worker(run);
  ASSERT_NE(worker, 0);
  kill(worker, SIGKILL);
  const auto outcome = finish(run);
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.codes(), testing::IsEmpty());
}

TEST_F(Interrupting, ALostCoordinatorIsInconclusive) {
  Child run{run_command({"--simulate", "single-h100", "--fault", "kernel-hang:gpu=0"})};
  await_hung_worker(run);
  kill(await_helper(run, "coordinator"), SIGKILL);
  const auto outcome = finish(run);
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.codes(), testing::IsEmpty());
}

}  // namespace
}  // namespace gpuvet::test
