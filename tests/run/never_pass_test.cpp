// A run that proves nothing, or proves the wrong GPUs, must not pass.
#include "tests/support/program.hpp"

namespace gpuvet::test {
namespace {

using NeverPass = ProgramTest;

TEST_F(NeverPass, NoGpu) {
  EXPECT_THAT(quick("cpu-only", {"--gpu-flag", "both"}), EndsWith(1, "visibility.no-device"));
  EXPECT_THAT(quick(node_like("dgx-a100", {{"granted_gpus", json::array()}})),
              EndsWith(1, "visibility.no-device"));
}

TEST_F(NeverPass, RunNeverFallsBackToSimulation) {
  // True on a machine with real GPUs as well.
  environment["CUDA_VISIBLE_DEVICES"] = "";
  const auto outcome = run({"--level", "quick"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(outcome.report.at("simulated"), false);
}

TEST_F(NeverPass, NoGpuFlag) {
  const auto outcome = quick("single-h100", {"--gpu-flag", "none"});
  ASSERT_THAT(outcome, EndsWith(1, "container.gpu-flag-missing"));
  EXPECT_EQ(outcome.first_finding().at("subject").at("mode"), "none");
  EXPECT_THAT(quick("single-h100", {"--gpu-flag", "none", "--only", "driver"}),
              EndsWith(1, "container.gpu-flag-missing"));
}

TEST_F(NeverPass, OnlySkips) {
  const auto outcome = quick("single-h100", {"--only", "peer", "--only", "nccl.*"});
  EXPECT_EQ(outcome.status, 3);
  EXPECT_EQ(outcome.statuses(""), "skip");
  expect_valid_json_report();
}

TEST_F(NeverPass, ARequiredCheckThatDoesNotApply) {
  const auto skipped = quick("single-h100", {"--require", "nccl.*"});
  EXPECT_EQ(skipped.status, 1);
  EXPECT_THAT(skipped.junit, HasSubstr("required, but skipped"));
  const auto absent = quick("single-h100", {"--only", "driver", "--require", "runtime.kernel/gpu7"});
  EXPECT_EQ(absent.status, 1);
  EXPECT_EQ(absent.statuses("runtime.kernel/gpu7"), "fail");
}

TEST_F(NeverPass, TheWrongNumberOfGpus) {
  EXPECT_THAT(quick("pcie-l40s", {"--expect-gpus", "8", "--only", "driver"}),
              EndsWith(1, "hardware.gpu-missing"));
  EXPECT_THAT(quick("pcie-l40s", {"--expect-gpus", "2"}), EndsWith(1, "visibility.more-than-allocated"));
  const auto under_mig = quick("mig-a100", {"--expect-gpus", "6", "--fault", "gpu-missing:gpu=0"});
  ASSERT_THAT(under_mig, EndsWith(1, "visibility.fewer-than-allocated"));
  EXPECT_THAT(under_mig.first_finding().at("message"), HasSubstr("a PCI bus with 1 GPU"));
  const auto mig_turned_off = quick(small_dgx(), {"--expect-gpus", "14"});
  ASSERT_THAT(mig_turned_off, EndsWith(1, "visibility.fewer-than-allocated"));
  EXPECT_THAT(mig_turned_off.first_finding().at("message"), HasSubstr("MIG is off"));
  environment["CUDA_VISIBLE_DEVICES"] = "0,1";
  EXPECT_THAT(quick("pcie-l40s", {"--expect-gpus", "4"}), EndsWith(1, "visibility.fewer-than-allocated"));
}

class Mask : public ProgramTest {
 protected:
  Outcome under(const std::string& mask, const std::string& node = "pcie-l40s") {
    environment["CUDA_VISIBLE_DEVICES"] = mask;
    return quick(node, {"--only", "visibility"});
  }

  static Words labels(const Outcome& outcome) {
    return mapped(outcome.report.at("gpus"),
                  [](const json& gpu) { return gpu.at("label").get<std::string>(); });
  }
};

TEST_F(Mask, IndicesFollowCudasOrderAndReportsFollowThePciBus) {
  EXPECT_EQ(labels(under("0,1")), (Words{"gpu2", "gpu3"}));
  environment["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID";
  EXPECT_EQ(labels(under("1,0")), (Words{"gpu0", "gpu1"}));
}

TEST_F(Mask, FormsThatCudaAccepts) {
  const std::string uuid = gpus_of("pcie-l40s").at(1).at("uuid");
  for (const auto& mask : Words{"2", "2,", " 2", "2\r", "2,-1", uuid, uuid.substr(0, 12)}) {
    const auto outcome = under(mask);
    EXPECT_THAT(outcome, Passes()) << mask;
    EXPECT_EQ(labels(outcome), Words{"gpu1"}) << mask;
  }
}

TEST_F(Mask, EntriesThatCudaDropsInSilence) {
  const std::string uuid = gpus_of("pcie-l40s").at(1).at("uuid");
  for (const auto& mask :
       Words{"0,4", "0,2,-1,1", "0,,1", "0," + uuid, uuid + ",0", uuid + ",GPU-00000000"}) {
    EXPECT_THAT(under(mask), EndsWith(1, "visibility.fewer-than-allocated")) << mask;
  }
}

TEST_F(Mask, ThatLeavesNothingInEveryVariant) {
  for (const char* variant : {"no-device", "zero-devices"}) {
    const auto node = node_like("pcie-l40s", {{"behaviour", {{"empty_mask", variant}}}});
    for (const char* mask : {"", "-1", "7", "NoDevFiles", "GPU-"})
      EXPECT_THAT(under(mask, node), EndsWith(1, "visibility.no-device")) << mask;
  }
  for (const char* variant : {"invalid-device", "no-device", "ends-list"}) {
    EXPECT_EQ(
        under("0,0", node_like("pcie-l40s", {{"behaviour", {{"repeated_mask_entry", variant}}}})).status, 1)
        << variant;
  }
}

TEST_F(Mask, AHostsIndexInsideADeviceCgroup) {
  const auto node = node_like("dgx-a100", {{"granted_gpus", {5}}});
  EXPECT_THAT(under("5", node), EndsWith(1, "visibility.no-device"));
  EXPECT_EQ(labels(under("0", node)), Words{"gpu5"});
}

TEST_F(Mask, MigNamesOldAndNew) {
  const json gpus = gpus_of("mig-a100");
  EXPECT_EQ(labels(under(gpus[4].at("mig_uuid"), "mig-a100")), Words{"gpu1_mig1"});
  const auto old_name = "MIG-" + gpus[0].at("uuid").get<std::string>() + "/3/0";
  const auto outcome = under(gpus[4].at("mig_uuid").get<std::string>() + "," + old_name, "mig-a100");
  EXPECT_THAT(outcome, Passes());
  EXPECT_EQ(labels(outcome), (Words{"gpu0_mig2", "gpu1_mig1"}));
}

}  // namespace
}  // namespace gpuvet::test
