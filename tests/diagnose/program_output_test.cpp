// The wording in these samples follows the programs' sources; hosts, paths and numbers are made up.
#include <gtest/gtest.h>

#include <csignal>

#include "harness/diagnose/container_launch.hpp"
#include "harness/diagnose/nccl_errors.hpp"
#include "harness/experiments/job/job.hpp"
#include "harness/judge/collectives.hpp"
#include "harness/judge/work_errors.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/platform/nvidia/nccl_log.hpp"

namespace gpuvet::test {
namespace {

TEST(NcclLog, ChannelsOfOldAndNewVersions) {
  const auto channels = channels_in(
      "n1:7:9 [0] NCCL INFO Channel 00/24 : 0 1 2 3\n"
      "n1:7:9 [0] NCCL INFO Trees [0] 1/-1/-1->0->-1\n"
      "n1:7:9 [0] NCCL INFO Channel 00/0 : 0[4] -> 1[5] via P2P/CUMEM/read\n"
      "n1:7:9 [0] NCCL INFO Channel 01 : 10[c1000] -> 11[e1000] via P2P/IPC\n"
      "n1:7:9 [0] NCCL INFO Channel 00 : 1[5] -> 2[6] via SHM/direct/direct\n"
      "n1:7:9 [0] NCCL INFO Channel 00 : 1[5000] -> 2[6000] via direct shared memory\n"
      "[2026-01-02 03:04:05] n1:7:9 [0] NCCL INFO Channel 00/0 : 3[0] -> 0[0] [receive] via NET/Socket/0\n"
      "n1:7:9 [0] NCCL INFO Channel 00/0 : 2[2] -> 3[3] [send] via NET/IB/1/GDRDMA\n"
      "n1:7:9 [0] NCCL INFO Using network Socket\n");
  using enum Transport;
  std::vector<std::tuple<int, int, Transport>> seen;
  for (const auto& channel : channels)
    seen.emplace_back(channel.from_rank, channel.to_rank, channel.transport);
  EXPECT_EQ(seen, (decltype(seen){{0, 1, peer_to_peer},
                                  {10, 11, peer_to_peer},
                                  {1, 2, shared_memory},
                                  {1, 2, shared_memory},
                                  {3, 0, sockets},
                                  {2, 3, network}}));
  EXPECT_EQ(channels.front().line.line, 3);
}

TEST(NcclLog, PeerToPeerOverPcieIsNotNvlink) {
  const std::string pattern =
      "n1:7:9 [0] NCCL INFO Pattern 4, crossNic 0, nChannels 2, bw 20.000000/20.000000, type ";
  EXPECT_FALSE(planned_without_nvlink(pattern + "NVL/PIX, sameChannels 1"));
  EXPECT_TRUE(planned_without_nvlink(pattern + "PXB/PIX, sameChannels 1"));
  EXPECT_FALSE(planned_without_nvlink("a log that says nothing of patterns"));
}

TEST(NcclLog, TheCauseOutranksTheSocketErrorsAroundIt) {
  const auto cause = diagnose_nccl_log(
      "socket.cc:49 NCCL WARN socketProgress: Connection closed by remote peer\n"
      "shmutils.cc:72 NCCL WARN Error: failed to extend /dev/shm/nccl-Ab12Cd to 9637892 bytes\n");
  EXPECT_EQ(cause.value_or(Finding{}).code, "nccl.shm-exhausted");
  EXPECT_FALSE(diagnose_nccl_log(
      "NCCL INFO NET/Plugin: Could not find: libnccl-net.so. Using internal network plugin."));
}

TEST(LaunchOutput, RefusalsThatNeedAnotherInstall) {
  const auto code = [](const std::string& output) { return diagnose_launch(Mode::nvccli, output).code; };
  EXPECT_EQ(code("FATAL:   nvidia-container-cli not allowed in setuid mode"), "container.nvccli-refused");
  EXPECT_EQ(code("FATAL:   nvidia-container-cli requires --writable with user namespace/fakeroot"),
            "container.nvccli-refused");
  EXPECT_EQ(
      code(
          "FATAL:   container creation failed: path to \"nvidia-container-cli\" not set in singularity.conf"),
      "container.nvccli-missing");
  EXPECT_EQ(code("DEBUG   [U=0,P=1] f() could not open image cache\nERROR  : Failed to create user "
                 "namespace: not allowed"),
            "container.cannot-start");
}

class JobDiagnosis : public testing::Test {
 protected:
  JobDiagnosis() {
    for (const auto& gpu : gpus) job.ranks.push_back({.activity = {"summing", gpu}, .waits_for_nccl = true});
  }

  [[nodiscard]] std::string blame() const {
    const auto found = judge_work_error(first_error_of(job, 5).value_or(WorkError{})).finding;
    return found ? found->code + (found->subject.gpu ? " " + found->subject.gpu->label : "") : "nothing";
  }

  std::vector<Gpu> gpus{{.label = "gpu0"}, {.label = "gpu1"}, {.label = "gpu2"}};
  JobReport job{.started = true};
};

TEST_F(JobDiagnosis, TheRankThatTheOthersWaitForIsTheCause) {
  job.ranks[0].error = {WorkError::Kind::nccl_timeout, "late"};
  job.ranks[0].only_lost_a_peer = true;
  EXPECT_EQ(blame(), "nccl.timeout");
  job.ranks[2].waits_for_nccl = false;
  EXPECT_EQ(blame(), "runtime.hang gpu2");
  job.ranks[1].exit_status = ExitStatus{.signal = SIGSEGV};
  EXPECT_EQ(blame(), "runtime.crash gpu1");
  job.ranks[1].exit_status = ExitStatus{.signal = SIGKILL};
  EXPECT_EQ(blame(), "nothing");
}

TEST_F(JobDiagnosis, OfSeveralNcclErrorsTheEarliestIsTheCause) {
  job.ranks[0].error = {WorkError::Kind::nccl_call, "the other rank's proxy did not answer"};
  job.ranks[0].nccl_failed_at = 20;
  job.ranks[2].error = {WorkError::Kind::nccl_call, "unhandled cuda error"};
  job.ranks[2].nccl_failed_at = 10;
  EXPECT_EQ(first_error_of(job, 5).value_or(WorkError{}).message, "unhandled cuda error");
}

TEST_F(JobDiagnosis, ASumThatIsWrongEverywhereBlamesNoOneGpu) {
  for (auto& rank : job.ranks) rank.elements_wrong = 1;
  const auto findings = judge_sums(job, gpus).result().findings;
  ASSERT_EQ(findings.size(), 1);
  EXPECT_FALSE(findings.front().subject.gpu);
}

TEST(CudaErrors, OnlyFaultsOfTheNodeFail) {
  const auto outcome = [](int result) {
    const auto problem = judge_work_error(WorkError::cuda_call(result, "", {}));
    return std::string{format_as(problem.status)} + " " + problem.finding.value_or(Finding{}).code;
  };
  EXPECT_EQ(outcome(214), "fail hardware.ecc-uncorrectable");
  EXPECT_EQ(outcome(220), "fail hardware.nvlink");
  EXPECT_EQ(outcome(700), "fail runtime.crash");
  EXPECT_EQ(outcome(2), "inconclusive runtime.out-of-memory");
  EXPECT_EQ(outcome(46), "inconclusive runtime.device-busy");
  EXPECT_EQ(outcome(12345), "inconclusive ");
}

}  // namespace
}  // namespace gpuvet::test
