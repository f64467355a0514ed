// A false pass is our worst bug. Each fault, at a seeded random place, must give its finding and blame its
// part.
#include <fmt/ranges.h>

#include <pugixml.hpp>

#include "tests/support/fault_cases.hpp"
#include "tests/support/program.hpp"

namespace gpuvet::test {
namespace {

using FaultInMode = std::pair<std::size_t, std::string>;

/// The judges are the same in every mode. So `make test` has a third of the faults in each container mode,
/// and `make test-all` the rest.
std::vector<FaultInMode> faults_in_modes(bool are_wide) {
  std::vector<FaultInMode> all;
  std::size_t turn = 0;
  for (std::size_t index = 0; index < fault_cases.size(); ++index) {
    if (!are_wide) all.emplace_back(index, "host");
    if (!fault_cases[index].takes_mode) continue;
    const auto usual = std::array{"nv", "nvccli", "cdi"}.at(turn++ % 3);
    for (const std::string mode : {"nv", "nvccli", "cdi", "enroot"}) {
      if ((mode != usual) == are_wide) all.emplace_back(index, mode);
    }
  }
  return all;
}

class InjectedFault : public ProgramTest, public testing::WithParamInterface<FaultInMode> {
 protected:
  void SetUp() override {
    if (const auto& mode = GetParam().second; mode == "cdi" || mode == "enroot") {
      runtime = mode == "cdi" ? "podman" : mode;
      use_runtime(runtime);
    }
  }

  std::string runtime;
};

TEST_P(InjectedFault, GivesItsFindingAndSubject) {
  const auto& [index, mode] = GetParam();
  const FaultCase& fault = fault_cases.at(index);
  // A small node, and in a container two of the eight ways to interrupt a job, keep the runs short.
  const int count = mode == "host" ? 4 : 3;
  int gpu = pick(count);
  int peer = (gpu + 1 + pick(count - 1)) % count;
  const int link = pick(12);
  const auto spec = fault.spec({gpu, peer, link}) + (fault.takes_mode ? ",mode=" + mode : "");
  SCOPED_TRACE(spec);
  Words options{"--fault", spec, "--expect-gpus", std::to_string(count)};
  if (mode != "host")
    append(options,
           {runtime.empty() ? "--gpu-flag=" + mode : "--runtime=" + runtime, "--only", "[!t]*", "--only",
            "teardown.[!s]*", "--only", "teardown.*/kernel_pid", "--only", "teardown.*/all_reduce"});
  if (fault.waits) append(options, {"--timeout", "4"});

  const auto outcome = quick(small_dgx(count), options);
  ASSERT_THAT(outcome, EndsWith(1, fault.code));
  EXPECT_EQ(outcome.report.at("verdict"), "fail");
  EXPECT_THAT(outcome.codes(), testing::Each(testing::AnyOf(fault.code, "container.modes-differ")));
  EXPECT_EQ(std::ranges::count(outcome.codes(), fault.code), 1);
  if (mode != "host") {
    EXPECT_THAT(outcome.statuses("", "host"), testing::AnyOf("pass", "pass+skip"));
  }

  // No access is a property of the pair, which is named from its lower end.
  if (fault.name == "peer-disabled" && peer < gpu) std::swap(gpu, peer);
  const json subject = outcome.first_finding().at("subject");
  EXPECT_EQ(subject.at("mode"), mode);
  EXPECT_EQ(subject.value("gpu", -1), contains(fault.blames, "g") ? gpu : -1);
  EXPECT_EQ(subject.value("peer", -1), contains(fault.blames, "p") ? peer : -1);
  EXPECT_EQ(subject.value("link", -1), contains(fault.blames, "l") ? link : -1);

  pugi::xml_document junit;
  junit.load_string(outcome.junit.c_str());
  const auto failure = junit.select_node("//failure").node();
  EXPECT_EQ(failure.attribute("type").value(), fault.code);
  EXPECT_THAT(failure.parent().attribute("classname").value(), testing::EndsWith("." + mode));
  if (contains(fault.blames, "g")) {
    EXPECT_THAT(failure.child_value(),
                HasSubstr(fmt::format("gpu{} ({})", gpu, subject.at("pci").get<std::string>())));
  }
}

std::string name_of_fault_in_mode(const testing::TestParamInfo<FaultInMode>& item) {
  return fmt::format("{}_in_{}", fmt::join(split(fault_cases.at(item.param.first).name, '-'), "_"),
                     item.param.second);
}

INSTANTIATE_TEST_SUITE_P(Every, InjectedFault, testing::ValuesIn(faults_in_modes(false)),
                         name_of_fault_in_mode);
INSTANTIATE_TEST_SUITE_P(Wide, InjectedFault, testing::ValuesIn(faults_in_modes(true)),
                         name_of_fault_in_mode);

using Faults = ProgramTest;

TEST_F(Faults, EachWayAcrossTheLinkIsCheckedOnItsOwn) {
  const auto node = small_dgx();
  for (const auto& [route, method] :
       Environment{{"copy", "copy engine"}, {"stores", "kernel stores"}, {"loads", "kernel loads"}}) {
    for (const std::string fault : {"peer-corrupt", "peer-dropped"}) {
      const auto outcome = quick(node, {"--only", "peer", "--fault", fault + ":gpu=1,peer=0,by=" + route});
      ASSERT_THAT(outcome, EndsWith(1, "peer.corruption"));
      EXPECT_THAT(outcome.first_finding().at("message"), HasSubstr("from gpu1 to gpu0 by " + method));
      EXPECT_EQ(outcome.statuses("peer.integrity/gpu0_gpu1"), "pass");
    }
  }
}

TEST_F(Faults, OneCauseInThreeModesIsOneFinding) {
  const auto outcome =
      quick(small_dgx(), {"--gpu-flag", "both", "--only", "peer", "--fault", "peer-corrupt:gpu=0,peer=1"});
  ASSERT_EQ(outcome.codes(), Words{"peer.corruption"});
  EXPECT_EQ(outcome.first_finding().at("modes"), json::array({"host", "nv", "nvccli"}));
  EXPECT_FALSE(outcome.report.contains("recommendation"));
  expect_valid_json_report();
}

TEST_F(Faults, NoFlagIsRecommendedInWhichNoKernelRan) {
  const auto outcome = quick("single-h100", {"--gpu-flag", "both", "--fault", "ecc:gpu=0"});
  ASSERT_THAT(outcome, EndsWith(1, "hardware.ecc-uncorrectable"));
  EXPECT_FALSE(outcome.report.contains("recommendation"));
}

TEST_F(Faults, ComparisonsWithTheHostFollowEveryCause) {
  const auto outcome =
      quick(small_dgx(), {"--gpu-flag", "both", "--only", "runtime", "--only", "container", "--fault",
                          "kernel-wrong:gpu=0,mode=nv", "--fault", "kernel-fault:gpu=1,mode=nvccli"});
  EXPECT_EQ(outcome.codes(),
            (Words{"hardware.compute", "runtime.crash", "container.modes-differ", "container.modes-differ"}));
}

TEST_F(Faults, ADeadFabricManagerIsOneFindingInEveryVariant) {
  for (const char* variant : {"not-ready", "unregistered"}) {
    const auto outcome = quick(node_like("dgx-h100", {{"behaviour", {{"fabric_down", variant}}}}),
                               {"--fault", "fabric-down", "--gpu-flag", "both"});
    EXPECT_EQ(outcome.codes(), Words{"driver.fabric-manager"});
    EXPECT_EQ(outcome.statuses("peer."), "skip");
    EXPECT_EQ(outcome.statuses("container."), "skip");
  }
}

TEST_F(Faults, ALostGpuIsNamedInEveryVariant) {
  for (const char* in_cuda : {"unknown", "hidden"}) {
    for (const char* in_nvml : {"lost", "unknown", "hidden"}) {
      const auto outcome =
          quick(node_like("dgx-a100",
                          {{"behaviour", {{"lost_gpu_in_cuda", in_cuda}, {"lost_gpu_in_nvml", in_nvml}}}}),
                {"--fault", "off-bus:gpu=6"});
      ASSERT_EQ(outcome.codes(), Words{"hardware.fallen-off-bus"}) << in_cuda << ' ' << in_nvml;
      EXPECT_EQ(outcome.first_finding().at("subject").at("gpu"), 6);
    }
  }
}

TEST_F(Faults, OtherVariantsKeepTheirFindings) {
  const auto with = [&](const char* behaviour, const char* choice, const char* fault) {
    return quick(node_like("dgx-h100", {{"gpus", 2}, {"behaviour", {{behaviour, choice}}}}),
                 {"--fault", fault, "--only", "runtime", "--only", "peer"});
  };
  EXPECT_THAT(with("unloaded_module", "unknown", "driver-missing"), EndsWith(1, "driver.not-loaded"));
  EXPECT_THAT(with("prohibited_gpu", "unknown", "compute-prohibited:gpu=1"),
              EndsWith(1, "runtime.device-busy"));
  EXPECT_THAT(with("kernel_time_limit", "watchdog", "kernel-hang:gpu=1"), EndsWith(1, "runtime.hang"));
  EXPECT_THAT(with("link_fields", "unsupported", "nvlink-down:gpu=1,link=17"),
              EndsWith(1, "hardware.nvlink"));
  EXPECT_THAT(with("idle_links", "asleep", "nvlink-down:gpu=0,link=0"), EndsWith(1, "hardware.nvlink"));
  for (const char* pids : {"host", "single", "none"}) {
    EXPECT_THAT(with("pids", pids, "leftover-process:gpu=1"), EndsWith(1, "teardown.leftover-process"));
    EXPECT_THAT(with("pids", pids, "device-busy:gpu=1"), EndsWith(3, "runtime.device-busy"));
  }
}

TEST_F(Faults, ADirectLinkNamesBothEnds) {
  for (const auto& node :
       {std::string{"bridged-a100"}, node_like("dgx-h100", {{"gpus", 4}, {"topology", "mesh"}})}) {
    const auto outcome = quick(node, {"--only", "peer.links", "--fault", "nvlink-down:gpu=2,link=3"});
    ASSERT_EQ(outcome.codes(), Words{"hardware.nvlink"});
    const json subject = outcome.first_finding().at("subject");
    EXPECT_EQ(json::array({subject.at("gpu"), subject.at("peer"), subject.at("link")}),
              json::array({2, 3, 3}));
  }
}

TEST_F(Faults, EverySignalsTeardownCanFail) {
  for (const char* check : {"teardown.sigterm/kernel", "teardown.sigkill/forked_child"}) {
    EXPECT_THAT(run({"--simulate", "single-h100", "--only", check, "--timeout", "3", "--fault",
                     "teardown-leak:gpu=0"}),
                EndsWith(1, "teardown.memory-not-released"));
  }
  // With the nccl suite left out, only the fresh job after the signal can see this.
  EXPECT_THAT(quick(small_dgx(), {"--only", "teardown.sigint/all_reduce", "--fault", "nccl-wrong:gpu=1"}),
              EndsWith(1, "nccl.wrong-result"));
}

TEST_F(Faults, TheRunGoesOnAroundABrokenGpu) {
  const auto outcome =
      quick(small_dgx(4), {"--fault", "driver-crash:gpu=1", "--fault", "peer-dropped:gpu=3,peer=2"});
  EXPECT_EQ(outcome.codes(), (Words{"runtime.crash", "peer.corruption"}));
  EXPECT_EQ(outcome.statuses("peer.integrity/gpu0_gpu3"), "pass");
  EXPECT_EQ(outcome.statuses("peer.integrity/gpu1_"), "skip");
}

TEST_F(Faults, ABusyGpuLeavesOnlyThePassiveChecks) {
  const auto outcome = quick(
      small_dgx(), {"--fault", "device-busy:gpu=1", "--fault", "driver-crash:gpu=1", "--gpu-flag", "nv"});
  ASSERT_THAT(outcome, EndsWith(3, "runtime.device-busy"));
  EXPECT_THAT(outcome.first_finding().at("message"), HasSubstr("train (PID"));
  EXPECT_EQ(outcome.statuses("runtime.kernel/gpu1"), "inconclusive");
  EXPECT_EQ(outcome.statuses("runtime.kernel/gpu0"), "pass");
  EXPECT_EQ(outcome.statuses("peer.links"), "pass");
}

TEST_F(Faults, AProcessOfOurOwnJobIsNoLeftover) {
  environment["SLURM_JOB_ID"] = "424242";
  environment["SLURM_JOB_GPUS"] = "0";
  EXPECT_THAT(quick("single-h100", {"--fault", "leftover-process:gpu=0"}),
              EndsWith(3, "runtime.device-busy"));
}

TEST_F(Faults, AStrayMpsVariableDoesNotExcuseALeftover) {
  environment["CUDA_MPS_PIPE_DIRECTORY"] = "/tmp/nvidia-mps";
  EXPECT_THAT(quick("single-h100", {"--fault", "leftover-process:gpu=0"}),
              EndsWith(1, "teardown.leftover-process"));
}

TEST_F(Faults, UnderMigTheInstanceIsNamed) {
  const auto outcome = quick("mig-a100", {"--fault", "leftover-process:gpu=1"});
  ASSERT_EQ(outcome.codes(), Words{"teardown.leftover-process"});
  EXPECT_EQ(outcome.first_finding().at("subject").at("mig_uuid"),
            outcome.report.at("gpus").at(3).at("mig_uuid"));
}

TEST_F(Faults, AVictimStuckInSeveralMigInstancesNamesTheirGpu) {
  const auto outcome = quick(
      "mig-a100", {"--only", "teardown.sigint/idle", "--timeout", "4", "--fault", "teardown-stuck:gpu=1"});
  ASSERT_EQ(outcome.codes(), Words{"teardown.leftover-process"});
  EXPECT_EQ(outcome.first_finding().at("subject").value("label", ""), "gpu1");
}

TEST_F(Faults, AFilterDoesNotHideTheLayersBelowIt) {
  EXPECT_THAT(quick("dgx-a100", {"--only", "nccl", "--fault", "driver-mismatch"}),
              EndsWith(1, "driver.version-mismatch"));
  EXPECT_THAT(quick(small_dgx(), {"--only", "peer.integrity", "--fault", "driver-crash:gpu=0"}),
              EndsWith(1, "runtime.crash"));
}

TEST_F(Faults, InheritedVariablesCannotTurnAFaultIntoAPass) {
  environment.insert({{"GTEST_FILTER", "nothing"},
                      {"GTEST_TOTAL_SHARDS", "9"},
                      {"GTEST_SHARD_INDEX", "8"},
                      {"GTEST_REPEAT", "0"},
                      {"GTEST_OUTPUT", "xml:" + (folder() / "x.xml").string()},
                      {"GTEST_BREAK_ON_FAILURE", "1"},
                      {"NCCL_DEBUG", "VERSION"},
                      {"NCCL_DEBUG_SUBSYS", "NET"},
                      {"NCCL_DEBUG_FILE", "/dev/null"},
                      {"NCCL_P2P_DISABLE", "1"}});
  const auto node = small_dgx();
  EXPECT_THAT(quick(node, {"--fault", "nccl-off-nvlink"}), EndsWith(1, "nccl.slow-transport"));
  EXPECT_THAT(
      quick(node, {"--fault", "peer-corrupt:gpu=0,peer=1,mode=nv", "--gpu-flag", "nv", "--only", "peer"}),
      EndsWith(1, "peer.corruption"));
  const auto healthy = quick(node);
  EXPECT_THAT(healthy, Passes());
  EXPECT_EQ(healthy.codes("warning"), Words{"nccl.slow-transport"});
}

TEST_F(Faults, EachInheritedSettingThatWouldHarmTheUsersJobsIsAWarning) {
  const auto warnings = [&](const std::string& preset, const std::string& name, const std::string& value) {
    environment[name] = value;
    const auto outcome = quick(tiny(preset, 4), {"--only", "nccl.transport"});
    environment.erase(name);
    EXPECT_THAT(outcome, Passes());
    return outcome.codes("warning");
  };
  EXPECT_EQ(warnings("bridged-a100", "NCCL_P2P_DISABLE", "1"), Words{"nccl.slow-transport"});
  EXPECT_EQ(warnings("dgx-h100", "NCCL_CONF_FILE", write("nccl.conf", "# ours\nNCCL_P2P_DISABLE=1\n")),
            Words{"nccl.slow-transport"});
  EXPECT_EQ(warnings("pcie-l40s", "NCCL_SHM_DISABLE", "1"), Words{"nccl.slow-transport"});
  EXPECT_EQ(warnings("pcie-l40s", "NCCL_SOCKET_IFNAME", "=l,nope0"), Words{"nccl.network"});
  for (const char* fine : {"nope0,l", "^nope", "=lo"})
    EXPECT_EQ(warnings("pcie-l40s", "NCCL_SOCKET_IFNAME", fine), Words{}) << fine;
}

TEST_F(Faults, AnOldDriverOrAnUnknownArchitecture) {
  EXPECT_THAT(quick(node_like("single-h100", {{"cuda", 11040}, {"driver", "470.82.01"}})),
              EndsWith(1, "driver.too-old"));
  EXPECT_THAT(quick(node_like("single-h100", {{"compute_capability", 60}})),
              EndsWith(3, "runtime.no-kernel-image"));
}

TEST_F(Faults, TheToolkitsRealStubIsNamed) {
  const auto outcome =
      quick_after(fmt::format("ln -sf '{}' $NODE/lib/libcuda.so.1", GPUVET_CUDA_STUB), "single-h100");
  ASSERT_THAT(outcome, EndsWith(1, "driver.stub-library"));
  EXPECT_THAT(outcome.first_finding().at("message"), HasSubstr("stubs"));
}

TEST_F(Faults, MissingLibrariesAndDeviceFiles) {
  EXPECT_THAT(quick_after("rm $NODE/lib/libnvidia-ml.so.1; touch $NODE/lib/libnvidia-ml.so.1", "single-h100"),
              EndsWith(1, "driver.not-loaded"));
  EXPECT_THAT(quick_after("rm $NODE/dev/nvidiactl", "single-h100"), EndsWith(1, "visibility.access-lost"));
  EXPECT_THAT(quick_after("rmdir $NODE/dev/shm", small_dgx()), EndsWith(1, "nccl.shm-exhausted"));
}

}  // namespace
}  // namespace gpuvet::test
