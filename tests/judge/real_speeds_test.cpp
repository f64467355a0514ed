// The shipped profiles and the judges of speed, on figures that other people measured.
#include <fmt/format.h>

#include "harness/judge/floors.hpp"
#include "harness/judge/saved_node.hpp"
#include "harness/judge/speeds.hpp"
#include "harness/model/figures.hpp"
#include "harness/model/profile_file.hpp"
#include "harness/model/topology.hpp"
#include "harness/platform/nvidia/nccl_log.hpp"
#include "simulator/setup/dumped_node.hpp"
#include "simulator/setup/node_file.hpp"
#include "simulator/setup/nvbandwidth.hpp"
#include "tests/support/cloud_machines.hpp"

namespace gpuvet::test {
namespace {

/// "pass", "warn", "inconclusive" or "fail": the worst of all checks, after each speed is multiplied.
std::string shipped_verdict(std::vector<Timed> checks, double factor = 1) {
  static const SpeedReferences references{read_shipped_profiles(build_folder / "share/gpuvet/profiles")};
  for (auto& check : checks) {
    for (auto& one : check.result.measurements) one.value *= figure_kind(one.name) == nullptr ? 1 : factor;
  }
  const auto results = judge_speeds(checks, references);
  if (has(results, Status::fail, &CheckResult::status)) return "fail";
  if (has(results, Status::inconclusive, &CheckResult::status)) return "inconclusive";
  return has(results, false, [](const CheckResult& one) { return one.findings.empty(); }) ? "warn" : "pass";
}

void expect_passes_warns_and_fails(const std::vector<Timed>& checks) {
  EXPECT_EQ(shipped_verdict(checks), "pass");
  EXPECT_EQ(shipped_verdict(checks, 0.85), "warn");
  EXPECT_EQ(shipped_verdict(checks, 0.7), "fail");
}

Timed check_of_model(const std::string& model, std::vector<Measurement> measurements) {
  return {.result = {.status = Status::pass, .measurements = std::move(measurements)}, .model = model};
}

/// What the checks would hand to the judge on such a machine.
struct MachineFigures {
  std::vector<Timed> memory;
  std::vector<Timed> host;
  std::vector<Timed> pairs;
  std::vector<Timed> pairs_one_way;

  explicit MachineFigures(const CloudMachine& machine) {
    const auto node = simulator::read_dump(machine.dump()).value().snapshot;
    const auto gpus = whole_gpus(node);
    const auto speeds = simulator::read_nvbandwidth(machine.nvbandwidth(), gpus.size(), gpus.front().name);
    const ScratchFolder scratch{"gpuvet-test"};
    replace_file(scratch.path() / "node.json", machine.node_file().dump());
    const auto links = simulator::load_node(scratch.path() / "node.json");

    for (std::size_t one = 0; one < gpus.size(); ++one) {
      const auto on_gpu = [&](std::vector<Measurement> measurements) {
        auto check = check_of_model(machine.model, std::move(measurements));
        check.gpus = {gpus[one]};
        check.settings = node.nvml.devices[one].health;
        return check;
      };
      const auto over_pcie = [&](const char* name, double value) {
        return with_host_copy_floor(speed(name, value, {path_to_host(gpus[one], node)}), gpus[one], node);
      };
      if (!speeds.memory.empty()) memory.push_back(on_gpu({speed("device_copy", speeds.memory[one])}));
      host.push_back(on_gpu({over_pcie("host_to_device", speeds.from_host[one]),
                             over_pcie("device_to_host", speeds.to_host[one])}));
      for (std::size_t other = 0; other < gpus.size(); ++other) {
        if (speeds.to_peer[one][other] == 0) continue;
        const auto path = path_of(*links, one, other);
        auto pair = check_of_model(machine.model, {speed("peer_copy", speeds.to_peer[one][other], path)});
        pair.gpus = {gpus[one], gpus[other]};
        pairs_one_way.push_back(pair);
        pair.result.measurements.push_back(
            speed("peer_copy_both_ways", speeds.to_busy_peer[one][other], path));
        pairs.push_back(pair);
      }
    }
  }

  static Conditions path_of(const simulator::State& node, std::size_t one, std::size_t other) {
    if (node.topology == simulator::Topology::nvswitch) return {"NVSwitch"};
    const int links = node.nvlinks_between(static_cast<int>(one), static_cast<int>(other));
    return {links == 0 ? "PCIe, one NUMA node" : counted(static_cast<std::size_t>(links), "NVLink")};
  }
};

TEST(CloudSpeeds, NoHealthyMachineFailsAndEachClearLossDoes) {
  const auto machines = healthy_cloud_machines();
  if (machines.empty()) GTEST_SKIP() << "the cloud machines are not here";
  EXPECT_EQ(machines.size(), 71);
  std::size_t with_memory = 0;
  std::size_t with_nvlink = 0;
  for (const auto& machine : machines) {
    SCOPED_TRACE(machine.name);
    EXPECT_EQ(is_vgpu_model(machine.model), machine.is_vgpu);
    const MachineFigures figures{machine};
    EXPECT_EQ(shipped_verdict(figures.memory), "pass");
    EXPECT_EQ(shipped_verdict(figures.pairs), "pass");
    // GCP's A2 has a slower switch on the way, and one guest's paths are 13% apart.
    const bool has_slow_path = machine.name.starts_with("gcp_a2-") || machine.name == "ovh_t1-180";
    EXPECT_EQ(shipped_verdict(figures.host), has_slow_path ? "warn" : "pass");

    if (!figures.memory.empty() && !machine.is_vgpu) {
      ++with_memory;
      expect_passes_warns_and_fails(figures.memory);
    }
    if (figures.pairs.empty() || is_over_pcie(figures.pairs.front().result.measurements.front().conditions))
      continue;
    ++with_nvlink;
    expect_passes_warns_and_fails(figures.pairs_one_way);
    for (const std::size_t slow : {std::size_t{0}, figures.pairs.size() - 1}) {
      auto pairs = figures.pairs_one_way;
      pairs[slow].result.measurements.front().value *= 0.7;
      EXPECT_EQ(shipped_verdict(pairs), "fail") << slow;
    }
  }
  EXPECT_EQ(with_memory, 14);
  EXPECT_EQ(with_nvlink, 16);
}

// None of these is the figure that the profile has.
TEST(PublishedSpeeds, MemoryPassesWarnsAndFails) {
  const std::vector<std::pair<std::string, double>> copies{
      {"NVIDIA A100-SXM4-40GB", 1355},  // PTsolvers/gpu-workshop-JuliaCon23#7
      {"NVIDIA A100-SXM4-80GB", 1564},  // NVIDIA/DCGM, nvvs/diag-skus.yaml.in
      {"NVIDIA A100 80GB PCIe", 1495},  // The same.
      {"NVIDIA H100 PCIe", 1639},       // The same.
      {"NVIDIA H100 80GB HBM3", 2900},  // Azure/AI-benchmarking-guide
      {"NVIDIA H200", 4010},            // The same.
      {"Tesla T4", 239.6}};             // router-gao/cuda-demo
  for (const auto& [model, rate] : copies) {
    SCOPED_TRACE(model);
    expect_passes_warns_and_fails({check_of_model(model, {speed("device_copy", rate)})});
  }
  // Copies of a smaller buffer, in NVIDIA/nccl#1264 and NVIDIA/cccl#1672.
  EXPECT_EQ(shipped_verdict({check_of_model("NVIDIA H100 80GB HBM3", {speed("device_copy", 2475)})}), "warn");
  EXPECT_EQ(shipped_verdict({check_of_model("NVIDIA H200", {speed("device_copy", 3290)})}), "warn");
}

Timed all_reduce_of(const std::string& model, int ranks, double busbw, bool has_nvls = false) {
  auto check = check_of_model(model, {speed("all_reduce_busbw", busbw, {"NVSwitch", ranks, 1U << 30U})});
  if (has_nvls) check.result.measurements.push_back({.name = nvls_channels_measurement, .value = 16});
  return check;
}

TEST(PublishedSpeeds, AllReducePassesWarnsAndFailsOnAnyNumberOfRanks) {
  const std::string h100 = "NVIDIA H100 80GB HBM3";
  auto bridged =
      check_of_model("NVIDIA A100 80GB PCIe", {speed("all_reduce_busbw", 193, {"NVLink", 2, 1U << 30U}),
                                               {.name = nvlinks_per_rank_measurement, .value = 12}});
  const std::vector<Timed> runs{
      bridged,  // Azure/azurehpc-health-checks, conf/nc48ads_a100_v4.conf
      all_reduce_of("NVIDIA A100-SXM4-40GB", 8, 230),  // microsoft/superbench-results
      all_reduce_of("NVIDIA A100-SXM4-80GB", 8, 228),  // Azure/AI-benchmarking-guide
      all_reduce_of("NVIDIA H200", 8, 468, true),      // The same.
      all_reduce_of("NVIDIA GB200", 4, 647),           // The same.
      all_reduce_of(h100, 8, 469.9, true),             // Published logs of nccl-tests.
      all_reduce_of(h100, 8, 370),                     // NVIDIA/nccl-tests#212
      // The shares come from ai-dynamo/aiconfigurator's figures for 2 and 8 ranks. Those for 4 test the line
      // between.
      all_reduce_of("NVIDIA A100-SXM4-80GB", 4, 217), all_reduce_of(h100, 4, 349),
      all_reduce_of("NVIDIA H200", 4, 348), all_reduce_of("NVIDIA B200", 4, 617),
      all_reduce_of("NVIDIA A100-SXM4-80GB", 2, 193), all_reduce_of(h100, 2, 320),
      all_reduce_of("NVIDIA H200", 2, 315), all_reduce_of("NVIDIA B200", 2, 534),
      all_reduce_of("NVIDIA B200", 8, 683, true)};
  for (const auto& run : runs) {
    SCOPED_TRACE(fmt::format("{} at {}", run.model, run.result.measurements.front().value));
    EXPECT_EQ(shipped_verdict({run}), "pass");
    EXPECT_NE(shipped_verdict({run}, 0.85), "pass");
    EXPECT_EQ(shipped_verdict({run}, 0.7), "fail");
  }
  // NVIDIA/nccl#1807
  EXPECT_EQ(shipped_verdict({all_reduce_of("NVIDIA B200", 8, 830, true)}, 0.7), "fail");
  // A configuration file may choose the ring although NCCL has NVLink SHARP.
  EXPECT_EQ(shipped_verdict({all_reduce_of(h100, 8, 360, true)}), "warn");
  // With one bridge of three.
  bridged.result.measurements.back().value = 4;
  EXPECT_EQ(shipped_verdict({bridged}, 1.0 / 3), "pass");

  for (const std::string model : {"NVIDIA A100-SXM4-40GB", "NVIDIA A100-SXM4-80GB", "NVIDIA H100 80GB HBM3",
                                  "NVIDIA H200", "NVIDIA B200"}) {
    for (int ranks = 2; ranks <= 16; ++ranks)
      EXPECT_EQ(shipped_verdict({all_reduce_of(model, ranks, 135)}), "fail") << model << ranks;
  }
}

// Published logs of nccl-tests on eight H100s.
TEST(PublishedSpeeds, TheOtherCollectivesHaveLimitsToo) {
  for (const auto& [name, busbw] : std::map<std::string, double>{
           {"all_gather_busbw", 345}, {"reduce_scatter_busbw", 343}, {"all_to_all_busbw", 330}}) {
    SCOPED_TRACE(name);
    expect_passes_warns_and_fails(
        {check_of_model("NVIDIA H100 80GB HBM3", {speed(name, busbw, {"NVSwitch", 8, 1U << 30U})})});
  }
}

// LLMServe/DistServe#3, halved for one direction.
TEST(PublishedSpeeds, TheSpreadOfAHealthyDgxA100BothWaysPasses) {
  const auto pairs = mapped(std::vector{208.0, 213.5, 256.0, 261.0}, [](double rate) {
    return check_of_model("NVIDIA A100-SXM4-80GB", {speed("peer_copy_both_ways", rate, {"NVSwitch"})});
  });
  EXPECT_EQ(shipped_verdict(pairs), "pass");
}

TEST(PublishedSpeeds, NvlsIsReadFromNcclsOwnLine) {
  const std::string start = "n1:21483:21502 [0] NCCL INFO 24 coll channels, 24 collnet channels, ";
  EXPECT_EQ(nvls_channels_in(start + "16 nvls channels, 32 p2p channels, 32 p2p channels per peer\n"), 16);
  EXPECT_EQ(nvls_channels_in(start + "0 nvls channels, 32 p2p channels, 32 p2p channels per peer\n"), 0);
  EXPECT_EQ(nvls_channels_in("NCCL INFO NVLS multicast support is available on dev 0\n"), 0);
}

}  // namespace
}  // namespace gpuvet::test
