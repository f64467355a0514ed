// Blaming a healthy node is our second-worst bug.
#include <fmt/ranges.h>

#include "simulator/node/variants.hpp"
#include "tests/support/program.hpp"

namespace gpuvet::test {
namespace {

using Healthy = ProgramTest;

TEST_F(Healthy, DgxPassesInThreeModesThroughRealApptainer) {
  const auto outcome = quick(
      "dgx-a100", {"--gpu-flag", "both", "--expect-gpus", "8", "--require", "[!sh]*", "--require", "health"});
  ASSERT_THAT(outcome, Passes());
  expect_valid_json_report();
  for (const char* mode : {"host", "nv", "nvccli"}) {
    for (const char* suite : {"driver.", "visibility.", "runtime.", "peer.", "nccl.", "teardown."}) {
      EXPECT_EQ(outcome.statuses(suite, mode), "pass") << suite << " in " << mode;
    }
    EXPECT_EQ(outcome.checks("peer.integrity/", mode).size(), 56);
  }
  EXPECT_TRUE(outcome.report.at("findings").empty());
  EXPECT_EQ(outcome.report.at("simulated"), true);
  // The driver came in through each flag's own machinery.
  EXPECT_THAT(outcome.checks("driver.libraries", "nv").at(0).at("reason"),
              HasSubstr("/.singularity.d/libs/libcuda.so.1"));
  EXPECT_THAT(outcome.checks("driver.libraries", "nvccli").at(0).at("reason"),
              testing::ContainsRegex("/usr/lib64/libcuda.so.[0-9]{3}[.]"));
  EXPECT_EQ(outcome.report.at("recommendation").at("flag"), "--nvccli");

  const auto lines = split(trim(outcome.out), '\n');
  EXPECT_THAT(lines.front(), HasSubstr("SIMULATED"));
  EXPECT_THAT(lines.back(), HasSubstr("SIMULATED"));
  EXPECT_THAT(outcome.out + outcome.err, Not(HasSubstr("\033")));
}

TEST_F(Healthy, EverySignalInEveryScenarioAndMode) {
  const auto outcome = run({"--simulate", small_dgx(), "--gpu-flag", "both", "--only", "teardown.sig*"});
  ASSERT_THAT(outcome, Passes());
  for (const char* family : {"teardown.sigint/", "teardown.sigterm/", "teardown.sigkill/"}) {
    EXPECT_EQ(outcome.statuses(family), "pass");
    EXPECT_EQ(outcome.checks(family).size(), 4 + 8 + 8);
  }
  const auto forked = outcome.checks("teardown.sigterm/forked_child", "host").at(0);
  EXPECT_THAT(forked.at("reason"), HasSubstr("SIGTERM reached the leader and 2 ranks"));
  // The child keeps its parent's memory for 30 ms.
  for (const auto& measurement : forked.at("measurements")) {
    if (measurement.at("name") == "memory_released") {
      EXPECT_GE(measurement.at("value"), 0.03);
    }
  }
}

class Preset : public ProgramTest, public testing::WithParamInterface<std::string> {};

TEST_P(Preset, PassesWithAndWithoutAMask) {
  const auto whole = quick(GetParam());
  ASSERT_THAT(whole, Passes());
  EXPECT_TRUE(whole.report.at("findings").empty());
  const json gpus = whole.report.at("gpus");
  const bool has_peers = gpus.size() > 1 && !gpus[0].contains("mig_uuid");
  EXPECT_EQ(whole.statuses("nccl."), has_peers ? "pass" : "skip");
  EXPECT_EQ(whole.statuses("peer.integrity"), has_peers ? "pass" : "skip");

  environment["CUDA_VISIBLE_DEVICES"] = "0";
  EXPECT_THAT(quick(GetParam(), {"--expect-gpus", "1"}), Passes());

  const auto id = [](const json& gpu) { return gpu.value("mig_uuid", gpu.at("uuid").get<std::string>()); };
  environment["CUDA_VISIBLE_DEVICES"] = gpus.size() == 1 ? id(gpus[0]) : id(gpus.back()) + "," + id(gpus[0]);
  const auto masked = quick(GetParam(), {"--gpu-flag", "both", "--only", "runtime", "--only", "peer",
                                         "--only", "nccl", "--only", "*/all_reduce"});
  ASSERT_THAT(masked, Passes());
  EXPECT_EQ(masked.report.at("gpus"), gpus.size() == 1 ? gpus : json::array({gpus[0], gpus.back()}));
}

INSTANTIATE_TEST_SUITE_P(Every, Preset,
                         testing::Values("dgx-a100", "hgx-a100-40g", "dgx-h100", "pcie-l40s", "bridged-a100",
                                         "single-h100", "mig-a100"),
                         [](const auto& item) {
                           return fmt::to_string(fmt::join(split(item.param, '-'), "_"));
                         });

class Behaviour : public ProgramTest, public testing::WithParamInterface<std::size_t> {
 protected:
  void expect_no_alarm(const std::string& preset, json changes, const json& behaviour) {
    changes["behaviour"] = behaviour;
    const auto outcome = quick(node_like(preset, changes));
    EXPECT_THAT(outcome, Passes()) << changes;
    EXPECT_THAT(outcome.codes("warning"), testing::IsEmpty()) << changes;
  }

  const json two_of_three_gpus{{"gpus", 3}, {"granted_gpus", {0, 2}}};
};
class WideBehaviour : public Behaviour {};

constexpr std::size_t behaviour_groups = 6;

TEST_P(Behaviour, NoMixOfTheDriversVariantsRaisesAnAlarm) {
  for (std::size_t place = 1; place < simulator::behaviours.front().choices.size(); ++place) {
    auto mix = json::object();
    for (auto index = GetParam(); index < simulator::behaviours.size(); index += behaviour_groups) {
      const auto& offered = simulator::behaviours.at(index);
      if (!offered.choices.at(place).empty()) mix[offered.name] = offered.choices.at(place);
    }
    if (!mix.empty()) expect_no_alarm("dgx-h100", two_of_three_gpus, mix);
  }
}

TEST_P(WideBehaviour, NorDoesOneAloneOnAnyKindOfNode) {
  const auto& offered = simulator::behaviours.at(GetParam());
  for (const auto choice : offered.choices | std::views::drop(1)) {
    if (choice.empty()) continue;
    const json behaviour{{offered.name, choice}};
    expect_no_alarm("dgx-h100", two_of_three_gpus, behaviour);
    expect_no_alarm("bridged-a100", json::object(), behaviour);
    expect_no_alarm("mig-a100", {{"gpus", 1}}, behaviour);
  }
}

std::string name_of_behaviour(const testing::TestParamInfo<std::size_t>& item) {
  return std::string{simulator::behaviours.at(item.param).name};
}

INSTANTIATE_TEST_SUITE_P(Every, Behaviour, testing::Range(std::size_t{0}, behaviour_groups));
INSTANTIATE_TEST_SUITE_P(Every, WideBehaviour, testing::Range(std::size_t{0}, simulator::behaviours.size()),
                         name_of_behaviour);

TEST_F(Healthy, ExclusiveComputeModeNeverLocksUsOut) {
  EXPECT_THAT(quick(node_like("dgx-a100", {{"gpus", 5}, {"compute_mode", "exclusive-process"}})), Passes());
}

TEST_F(Healthy, AMeshWithoutSwitches) {
  const auto outcome = quick(node_like("dgx-h100", {{"gpus", 4}, {"topology", "mesh"}}));
  EXPECT_THAT(outcome, Passes());
  EXPECT_EQ(outcome.checks("peer.topology").at(0).at("reason"), "6 pairs over direct NVLink");
}

TEST_F(Healthy, AFaultOutsideTheMaskIsNeverTouched) {
  const auto node = small_dgx(4);
  const json gpus = gpus_of(node);
  environment["CUDA_VISIBLE_DEVICES"] =
      gpus[0].at("uuid").get<std::string>() + "," + gpus[3].at("uuid").get<std::string>();
  EXPECT_THAT(quick(node, {"--fault", "driver-crash:gpu=1", "--fault", "leftover-process:gpu=2"}), Passes());
}

TEST_F(Healthy, AFaultConfinedToAnotherNode) {
  environment["SLURMD_NODENAME"] = "gpu07";
  EXPECT_THAT(quick("single-h100", {"--fault", "kernel-wrong:gpu=0,node=gpu08"}), Passes());
  const auto outcome = quick("single-h100", {"--fault", "kernel-wrong:gpu=0,node=gpu07"});
  EXPECT_THAT(outcome, EndsWith(1, "hardware.compute"));
  EXPECT_EQ(outcome.first_finding().at("subject").at("node"), "gpu07");
}

TEST_F(Healthy, WhatTheDriverCannotShowIsSkippedNotPassed) {
  const auto outcome = quick(node_like(
      "single-h100", {{"behaviour", {{"usage_queries", "unsupported"}, {"kernel_files", "hidden"}}}}));
  EXPECT_THAT(outcome, Passes());
  EXPECT_EQ(outcome.statuses("teardown.sigint"), "skip");
  EXPECT_EQ(outcome.statuses("runtime.available"), "skip");
  EXPECT_TRUE(outcome.report.at("gpus").at(0).at("gpu").is_null());
}

TEST_F(Healthy, OfSharedGpusTheIdleOnesAreTestedAndTheOthersLeftAlone) {
  environment["SLURM_SHARDS_ON_NODE"] = "1";
  EXPECT_THAT(quick("single-h100"), Passes());
  const auto outcome = quick(small_dgx(), {"--fault", "device-busy:gpu=0"});
  EXPECT_EQ(outcome.status, 3);
  EXPECT_EQ(outcome.statuses("runtime.kernel/gpu0"), "inconclusive");
  EXPECT_EQ(outcome.statuses("runtime.kernel/gpu1"), "pass");
  EXPECT_EQ(outcome.statuses("teardown.sigint"), "inconclusive");
}

}  // namespace
}  // namespace gpuvet::test
