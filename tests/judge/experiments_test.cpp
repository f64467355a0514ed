// Verdicts on invented results of experiments.
#include <gtest/gtest.h>
#include <csignal>
#include "harness/base/process/child.hpp"
#include "harness/judge/teardown.hpp"
#include "harness/judge/transfers.hpp"
#include "harness/model/gpu.hpp"
#include "harness/model/snapshot.hpp"
#include "harness/model/teardown.hpp"
#include "harness/model/topology.hpp"
#include "tests/judge/sound_node.hpp"

namespace gpuvet::test {
namespace {

const Gpu sender{.label = "gpu0", .uuid = "GPU-0", .memory_bytes = 1000};
const Gpu receiver{.label = "gpu1", .uuid = "GPU-1"};

TEST(TransferJudges, WrongDataBlamesTheLinkOnlyIfTheSendersCopyIsRight) {
  EXPECT_EQ(summary_of(judge_peer_transfer(sender, receiver, {"copy", {.count = 9}})), "pass");
  EXPECT_EQ(summary_of(judge_peer_transfer(sender, receiver, {"copy", {.mismatched = 1}})),
            "fail peer.corruption:repair");
  EXPECT_EQ(summary_of(judge_peer_transfer(sender, receiver, {"copy", {.mismatched = 1}, {.mismatched = 1}})),
            "fail hardware.memory:repair");
}

TEST(TransferJudges, OnlyNvlinkMustGivePeerAccess) {
  EXPECT_EQ(summary_of(judge_peer_access(sender, receiver, Connection::pcie, false)), "skip");
  EXPECT_EQ(summary_of(judge_peer_access(sender, receiver, Connection::nvswitch, false)),
            "fail peer.unavailable:reset");
}

TEST(TransferJudges, ATestOfLittleMemoryProvesNothing) {
  const auto verdict = [](std::uint64_t tested, std::uint64_t free, bool shares_host_memory = false) {
    return summary_of(judge_memory_taken(sender, {tested, free}, shares_host_memory,
                                         [] { return std::vector<GpuProcess>{}; }));
  };
  EXPECT_EQ(verdict(950, 990), "pass");
  EXPECT_EQ(verdict(900, 990), "inconclusive runtime.device-busy:fix-job");
  EXPECT_EQ(verdict(400, 400), "inconclusive runtime.device-busy:fix-job");
  EXPECT_EQ(verdict(400, 990, true), "pass");
}

class TeardownJudges : public testing::Test {
 protected:
  [[nodiscard]] std::string own(int signal = SIGINT) const {
    return summary_of(judge_own_job(after, {sender}, signal, 20, runtime_facts("")));
  }
  [[nodiscard]] std::string users() const { return summary_of(judge_users_command(after, {})); }

  TeardownResult after{
      .victim = {.handled_signal = SIGINT,
                 .ranks = {{.handled_signal = SIGINT}},
                 .exit_status = ExitStatus{130}},
      .memory = {{.gpu = sender, .minor = 0, .held_bytes = 400, .during = {.used_bytes = 400}}}};
};

TEST_F(TeardownJudges, MemoryMustComeBackUnlessSomeoneElseHasTakenIt) {
  EXPECT_EQ(own(), "pass");
  after.memory[0].after.used_bytes = 400;
  EXPECT_EQ(own(), "fail teardown.memory-not-released:reset");
  after.memory[0].other_user = GpuProcess{.name = "python"};
  EXPECT_EQ(own(), "inconclusive runtime.device-busy:fix-job");
}

TEST_F(TeardownJudges, MemoryThatNvmlNeverShowedProvesNothing) {
  after.memory[0].during.used_bytes = 0;
  EXPECT_EQ(own(), "inconclusive");
}

TEST_F(TeardownJudges, WhatAUsersProgramLeavesIsNoFaultOfTheNode) {
  after.holders = {{.name = "loader", .minors = {0}}};
  EXPECT_EQ(own(), "fail teardown.leftover-process:reset");
  EXPECT_EQ(users(), "fail teardown.leftover-process:fix-job");
}

TEST_F(TeardownJudges, OnlySigkillExcusesSegmentsAndAHandlerThatDidNotRun) {
  after.shared_memory = {"/dev/shm/nccl-a"};
  EXPECT_EQ(own(), "fail teardown.shm-left:fix-config");
  after.victim.handled_signal = 0;
  EXPECT_EQ(own(), "fail teardown.signal-ignored:fix-job");
  EXPECT_EQ(own(SIGKILL), "pass (teardown.shm-left)");
}

}  // namespace
}  // namespace gpuvet::test
