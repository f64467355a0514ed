// Four GH200 modules, judged by the shipped profiles.
#include "tests/support/program.hpp"

namespace gpuvet::test {
namespace {

class GraceHopper : public ProgramTest {};

TEST_F(GraceHopper, WhatIsUnusualInItsBuildIsNoFault) {
  const auto outcome = run({"--simulate", tiny("gh200", 4, {{"behaviour", {{"gpudirect", "dma-buf"}}}}),
                            "--only", "health", "--only", "host", "--only", "network", "--only",
                            "memory.*bandwidth", "--only", "peer.links", "--only", "teardown.sigint/idle"});
  ASSERT_THAT(outcome, Passes());
  EXPECT_THAT(outcome.codes("warning"), testing::IsEmpty());
  // The four have the same bus number, each in a domain of its own.
  EXPECT_EQ(outcome.report.at("gpus").at(3).at("pci"), "0039:01:00.0");
  EXPECT_THAT(outcome.checks("health.pcie").at(0).value("reason", ""), HasSubstr("NVLink-C2C"));
  EXPECT_THAT(outcome.checks("teardown.sigint").at(0).value("reason", ""), HasSubstr("cannot show"));
  // GPU memory is exported in whole pages of 64 KiB, and no switch lies between it and the adapter.
  EXPECT_THAT(outcome.checks("network.gpudirect").at(0).value("reason", ""), HasSubstr("DMA-BUF"));
  EXPECT_THAT(outcome.out, HasSubstr("GPU memory)"));
  EXPECT_THAT(outcome.checks("memory.host_bandwidth/gpu0").at(0).value("reason", ""),
              HasSubstr("of the profile's"));
}

TEST_F(GraceHopper, ALinkToTheCpuThatIsNoFasterThanPcieFails) {
  const auto outcome = run({"--simulate", tiny("gh200", 2), "--only", "memory.host_bandwidth", "--fault",
                            "slow-host:gpu=all,factor=0.15"});
  EXPECT_THAT(outcome, EndsWith(1, "performance.host-bandwidth"));
  // Also a GPU whose NUMA node this machine lacks.
  EXPECT_EQ(outcome.checks("memory.host_bandwidth/gpu1").at(0).at("status"), "fail");
  EXPECT_THAT(outcome.report.at("findings").at(0).value("remedy", ""), HasSubstr("NVLink-C2C"));
}

}  // namespace
}  // namespace gpuvet::test
