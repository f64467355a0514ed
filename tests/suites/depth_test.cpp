// The memory, compute and health checks.
#include <fmt/format.h>

#include "tests/support/fault_cases.hpp"
#include "tests/support/program.hpp"

namespace gpuvet::test {
namespace {

using testing::ContainsRegex;

class Depth : public ProgramTest {
 protected:
  /// Without the teardown scenarios, which come later and take long.
  Outcome standard(const std::string& node, const Words& options = {}) {
    return run(Words{"--simulate", node, "--only", "[!t]*"} + options);
  }
};

TEST_F(Depth, HealthyNodesPassWithNearlyAllMemoryAndEverySmTested) {
  const auto outcome = standard(node_like("dgx-a100", {{"gpus", 2}}),
                                {"--require", "memory", "--require", "compute", "--require", "health"});
  ASSERT_THAT(outcome, Passes());
  expect_valid_json_report();
  const auto memory = outcome.checks("memory.addresses").at(0).at("measurements");
  EXPECT_GE(memory[0].value("value", 0.0), 0.95 * memory[1].value("value", 0.0));
  EXPECT_GE(memory[1].value("value", 0.0), 60 << 20);
  EXPECT_EQ(outcome.checks("compute.fp64").at(0).at("measurements")[0]["value"], 108);
  EXPECT_THAT(standard("mig-a100"), Passes());
}

TEST_F(Depth, WhatTheDriverDoesNotTellIsASkip) {
  const auto outcome =
      standard(tiny("single-h100", 1,
                    {{"behaviour", {{"health_queries", "unsupported"}, {"link_fields", "unsupported"}}}}));
  EXPECT_THAT(outcome, Passes());
  EXPECT_EQ(outcome.statuses("health"), "skip");
}

TEST_F(Depth, MpsHidesNoBadMemory) {
  environment["CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"] = "100";
  EXPECT_THAT(standard(tiny("single-h100", 1), {"--fault", "memory-stuck-bit:gpu=0,at=0.5"}),
              EndsWith(1, "hardware.memory"));
}

TEST_F(Depth, AnIntegratedGpuLeavesTheHostMostOfItsMemory) {
  const auto outcome = run({"--simulate", tiny("single-h100", 1, {{"behaviour", {{"gpu_memory", "hosts"}}}}),
                            "--only", "memory.addresses"});
  ASSERT_THAT(outcome, Passes());
  const auto memory = outcome.checks("memory.addresses").at(0).at("measurements");
  EXPECT_NEAR(memory[0].value("value", 0.0) / memory[1].value("value", 0.0), 0.25, 0.01);
}

TEST_F(Depth, DamageDuringAQuickRunFailsItWhateverWasSelected) {
  for (const auto& [fault, code] : Environment{{"xid:gpu=all,number=149", "hardware.nvlink"},
                                               {"row-remap:gpu=all,when=load", "hardware.row-remap"}}) {
    const auto outcome = quick(tiny("dgx-h100", 2), {"--only", "runtime.kernel", "--fault", fault});
    EXPECT_EQ(outcome.status, 1);
    EXPECT_EQ(outcome.codes(), (Words{code, code}));
    EXPECT_EQ(outcome.statuses("runtime.kernel"), "pass");
  }
}

TEST_F(Depth, AFaultThatStopsCudaHidesNoneThatNvmlShows) {
  for (const auto& [fault, code] : Environment{{"fabric-down", "driver.fabric-manager"},
                                               {"uvm-missing", "driver.uvm-missing"},
                                               {"off-bus:gpu=0", "hardware.fallen-off-bus"}}) {
    EXPECT_EQ(quick(small_dgx(3), {"--fault", fault, "--fault", "row-remap-failed:gpu=2"}).codes(),
              (Words{code, "hardware.row-remap"}));
  }
  EXPECT_THAT(
      quick(small_dgx(3), {"--fault", "fabric-down", "--fault", "gpu-missing:gpu=1", "--expect-gpus", "3"}),
      EndsWith(1, "hardware.gpu-missing"));
}

TEST_F(Depth, EachFaultGivesItsFindingAndPartAndNoOther) {
  const auto node = tiny("dgx-h100", 2);
  for (const auto& fault : deep_fault_cases) {
    const FaultPlace place{.gpu = pick(2), .link = pick(12), .sm = pick(8), .at = pick(1000)};
    SCOPED_TRACE(fault.spec(place));
    const auto outcome = standard(node, {"--fault", fault.spec(place)});
    ASSERT_THAT(outcome, EndsWith(1, fault.code));
    EXPECT_EQ(outcome.codes().size(), 1);
    const json subject = outcome.first_finding().at("subject");
    EXPECT_EQ(subject.value("gpu", -1), place.gpu);
    EXPECT_EQ(subject.value("sm", -1), contains(fault.blames, "s") ? place.sm : -1);
    EXPECT_EQ(subject.value("link", -1), contains(fault.blames, "l") ? place.link : -1);
  }
}

// NVML shows neither the other process nor its memory, so nothing has stopped the run before this.
TEST_F(Depth, TooLittleFreeMemoryIsInconclusiveAndNamesTheHolder) {
  const auto outcome =
      run({"--simulate", node_like("single-h100", {{"behaviour", {{"usage_queries", "unsupported"}}}}),
           "--only", "memory", "--fault", "device-busy:gpu=0"});
  ASSERT_THAT(outcome, EndsWith(3, "runtime.device-busy"));
  EXPECT_THAT(outcome.checks("memory").at(0).value("reason", ""),
              ContainsRegex("^only .*; train .PID [0-9]+. holds it"));
}

TEST_F(Depth, AnApplicationsXidIsNoFaultAndWearIsAWarning) {
  const auto with_xid = [&](int number) {
    return run({"--simulate", tiny("single-h100", 1), "--only", "health.xids", "--only", "runtime.kernel",
                "--fault", fmt::format("xid:gpu=0,number={}", number)});
  };
  for (const int harmless : {13, 45}) {
    const auto outcome = with_xid(harmless);
    EXPECT_THAT(outcome, Passes());
    EXPECT_THAT(outcome.checks("health").at(0).at("reason"), HasSubstr(fmt::format("only Xid {}", harmless)));
  }
  EXPECT_EQ(with_xid(63).codes("warning"), Words{"hardware.row-remap"});
  EXPECT_THAT(with_xid(62), EndsWith(1, "hardware.xid"));
}

TEST_F(Depth, AnSmThatGetsNoWorkIsNotPassed) {
  const auto outcome =
      run({"--simulate", tiny("single-h100", 1), "--only", "compute", "--fault", "sm-idle:gpu=0,sm=3"});
  EXPECT_EQ(outcome.status, 3);
  for (const char* check : {"compute.fp32", "compute.tensor"})
    EXPECT_EQ(outcome.checks(check).at(0).at("reason"), "only 7 of 8 SMs were given any work");
}

TEST_F(Depth, ASlotWithFewerLanesByDesignIsNoFault) {
  EXPECT_THAT(execute({program, "simulate", "single-h100", "--fault", "pcie-narrow:gpu=0", "--", "sh", "-c",
                       R"(echo 8 >"$GPUVET_SIMULATED_NODE/sys/bus/pci/devices/max_link_width"; exec "$@")",
                       "sh", program, "run", "--only", "health.pcie", "--out", out()}),
              Passes());
}

TEST_F(Depth, ANoisyDirectLinkNamesItsOtherEnd) {
  const auto outcome = run(
      {"--simulate", "bridged-a100", "--only", "health.counters", "--fault", "nvlink-errors:gpu=3,link=1"});
  ASSERT_THAT(outcome, EndsWith(1, "hardware.nvlink"));
  EXPECT_EQ(outcome.first_finding()["subject"]["peer"], 2);
}

TEST_F(Depth, ABadBitIsFoundAtEitherEndWithItsAddressValuesAndSeed) {
  for (const std::string at : {"0", "1"}) {
    const auto outcome = run({"--simulate", "single-h100", "--only", "memory.addresses", "--seed", "42",
                              "--fault", "memory-stuck-bit:gpu=0,at=" + at});
    ASSERT_THAT(outcome, EndsWith(1, "hardware.memory"));
    const auto tested = outcome.checks("memory").at(0).at("measurements")[0].value("value", std::uint64_t{0});
    EXPECT_THAT(outcome.first_finding().value("message", ""),
                ContainsRegex(fmt::format(
                    "^1 of .* address 0x[0-9a-f]+ .offset {:#x} .* gave 0x.*, not 0x.*seed was 42",
                    at == "0" ? 0 : tested - 16)));
  }
}

TEST_F(Depth, EveryLongPatternPassesSoundMemoryAndFindsAStuckBit) {
  const auto outcome =
      run({"--simulate", tiny("dgx-a100", 2), "--level", "long", "--only", "memory.[awmr]*", "--only",
           "memory.block_moves", "--timeout", "24", "--fault", "memory-stuck-bit:gpu=1,at=0.5"});
  EXPECT_EQ(outcome.checks("memory").size(), 10);
  for (const auto& check : outcome.checks("memory"))
    EXPECT_EQ(check["status"], check.value("name", "").ends_with("gpu0") ? "pass" : "fail") << check;
}

TEST_F(Depth, TheMachineCodeMovesWholeWidesAndSpillsNothing) {
  environment["PATH"] += ":" + fs::path{GPUVET_CUOBJDUMP}.parent_path().string();
  const auto fatbin = build_folder / "kernels/gpuvet_kernels.fatbin";
  const auto usage = execute({GPUVET_CUOBJDUMP, "--dump-resource-usage", fatbin}).out;
  EXPECT_THAT(usage, ContainsRegex("sm_90.*Function sweep:.*STACK:0"));
  EXPECT_THAT(usage, Not(ContainsRegex("(STACK|LOCAL):[1-9]")));
  for (const char* architecture : {"sm_80", "sm_90"}) {
    const auto code = execute(
        {GPUVET_CUOBJDUMP, "--dump-sass", "--function", "sweep", "--gpu-architecture", architecture, fatbin});
    EXPECT_THAT(code.out, testing::AllOf(HasSubstr("LDG.E.128"), HasSubstr("STG.E.128"))) << code.err;
    EXPECT_THAT(code.out, Not(ContainsRegex("(LDG|STG)\\.E(\\.64)? ")));
    EXPECT_THAT(execute({GPUVET_CUOBJDUMP, "--dump-sass", "--function", "multiply_tiles",
                         "--gpu-architecture", architecture, fatbin})
                    .out,
                HasSubstr("HMMA.16816.F32"));
  }
}

}  // namespace
}  // namespace gpuvet::test
