#include "harness/judge/floors.hpp"

#include <gtest/gtest.h>

#include "harness/judge/speeds.hpp"
#include "harness/model/figures.hpp"
#include "harness/observe/kernel_view.hpp"
#include "tests/judge/sound_node.hpp"

namespace gpuvet::test {
namespace {

const Specification h100_specification{90, 132, 1'980'000, 2'619'000, 5120};

Timed measured(int position, std::vector<Measurement> measurements, const Health& settings = {}) {
  const auto label = fmt::format("gpu{}", position);
  return {{.name = "timed/" + label, .status = Status::pass, .measurements = std::move(measurements)},
          {{.label = label}},
          "H100",
          settings};
}

/// Of the first check. A warning adds "!".
std::string first_verdict(const std::vector<Timed>& checks, const SpeedReferences& references = {}) {
  const auto result = judge_speeds(checks, references).front();
  return fmt::format("{}{}", result.status,
                     has(result.findings, Severity::warning, &Finding::severity) ? "!" : "");
}

SpeedReferences with_figure(const std::string& name, double expected, bool is_shipped) {
  return {
      .profiles = {{.models = {"*"}, .figures = {{name, {"*"}, expected, 0.75 * expected, "", is_shipped}}}}};
}

// The peaks are those of NVIDIA's data sheets.
TEST(Floors, FollowFromTheSpecification) {
  EXPECT_NEAR(*with_memory_floor({}, h100_specification).expected, 3350, 10);
  EXPECT_NEAR(*with_memory_floor({}, {89, 142, 2'520'000, 9'001'000, 384}).expected, 864, 1);
  EXPECT_NEAR(*with_tensor_floor({}, {80, 108, 1'410'000}).expected, 312, 1);
  EXPECT_NEAR(*with_tensor_floor({}, {70, 80, 1'530'000}).expected, 125, 1);
  EXPECT_FALSE(with_tensor_floor({}, {75, 22, 1'785'000}).min);
  EXPECT_FALSE(with_memory_floor({}, {121, 48, 2'500'000, 8'533'000, 0}).min);
}

TEST(Floors, EachModelHasItsOwnTensorPeak) {
  const auto floor_of = [](const char* model, int capability, int sms, int megahertz) {
    return with_tensor_floor({}, {capability, sms, megahertz * 1000, 0, 0, model});
  };
  EXPECT_NEAR(*floor_of("NVIDIA H100 80GB HBM3", 90, 132, 1830).expected, 989, 1);
  EXPECT_NEAR(*floor_of("NVIDIA H100 80GB HBM3", 90, 132, 1830).min, 0.35 * 989, 1);
  EXPECT_NEAR(*floor_of("NVIDIA GH200 480GB", 90, 132, 1830).expected, 989, 1);
  EXPECT_NEAR(*floor_of("NVIDIA H20", 90, 78, 1830).expected, 148, 2);
  EXPECT_NEAR(*floor_of("NVIDIA L40S", 89, 142, 2490).expected, 362, 1);
  EXPECT_NEAR(*floor_of("NVIDIA L40", 89, 142, 2490).expected, 181, 1);
  EXPECT_NEAR(*floor_of("NVIDIA L4", 89, 58, 2040).expected, 121, 1);
  EXPECT_NEAR(*floor_of("NVIDIA A10", 86, 72, 1695).expected, 125, 1);
  EXPECT_NEAR(*floor_of("NVIDIA A10G", 86, 80, 1710).expected, 70, 1);
  EXPECT_NEAR(*floor_of("Tesla T4", 75, 40, 1590).expected, 65, 1);
  // A quarter of the data sheet's 2,250.
  EXPECT_NEAR(*floor_of("NVIDIA B200", 100, 148, 1860).expected, 563, 1);
  EXPECT_FALSE(floor_of("NVIDIA T400", 75, 6, 1425).min);
}

TEST(Floors, AVgpuIsNotHeldToTheWholeCardOrToItsSiblings) {
  const Specification eighth_of_an_l4{89, 58, 2'040'000, 6'251'000, 192, "NVIDIA L4-3Q"};
  EXPECT_FALSE(with_memory_floor({}, eighth_of_an_l4).min);
  EXPECT_FALSE(with_tensor_floor({}, eighth_of_an_l4).min);
  std::vector copies{measured(0, {speed("device_copy", 229)}), measured(1, {speed("device_copy", 570)})};
  for (auto& copy : copies) copy.model = "NVIDIA A40-4Q";
  EXPECT_EQ(first_verdict(copies), "pass!");
}

TEST(Floors, ALoweredPowerLimitLowersTheTensorFloor) {
  const Health halved{.power_limit_milliwatts = Reading::of(350),
                      .default_power_limit_milliwatts = Reading::of(700)};
  const auto rate = [](double value) { return with_floor(speed("tensor_fp16", value), 1000, 0.35); };
  EXPECT_EQ(first_verdict({measured(0, {rate(300)})}), "fail");
  EXPECT_EQ(first_verdict({measured(0, {rate(300)}, halved)}), "pass");
  EXPECT_EQ(first_verdict({measured(0, {rate(150)}, halved)}), "fail");
}

TEST(Floors, ASlotOfALowerGenerationIsAWarningForACardAndFailsABaseboard) {
  const auto upload = [](int position, double rate, const char* path, double peak) {
    return measured(position, {with_floor(speed("host_to_device", rate, {path}), peak, 0.33)});
  };
  const std::vector copies{upload(0, 13.6, "PCIe gen3 x16", 16), upload(1, 55.4, "PCIe gen5 x16", 64)};
  EXPECT_EQ(first_verdict(copies), "pass!");
  const SpeedReferences baseboard{.profiles = {{.models = {"*"}, .switch_links = 18}}};
  EXPECT_EQ(first_verdict(copies, baseboard), "fail");
  EXPECT_EQ(first_verdict({copies.back(), copies.front()}, baseboard), "pass");
}

TEST(Floors, MemoryOnAnyNumaNodeMayBeHalfAsFast) {
  const auto upload = [](int position, double rate) {
    return measured(position, {speed("host_to_device", rate, {"PCIe gen5 x16" + on_any_numa_node})});
  };
  EXPECT_EQ(first_verdict({upload(0, 28), upload(1, 55)}), "pass");
  EXPECT_EQ(first_verdict({upload(0, 20), upload(1, 55)}), "fail");
}

TEST(Floors, NvlinkC2cHasAFloorWhereverTheHostsMemoryLies) {
  const auto verdict = [](const char* model, double rate, const std::string& placement) {
    auto node = sound_node(1);
    auto& health = node.nvml.devices.front().health;
    health.has_c2c = Reading::of(1);
    auto gpu = gpu_of(node, 0);
    gpu.name = model;
    const auto copy = speed("device_to_host", rate, {"PCIe gen4 x1" + placement});
    return first_verdict({measured(0, {with_host_copy_floor(copy, gpu, node)}, health)});
  };
  EXPECT_EQ(verdict("NVIDIA GH200 144G HBM3e", 170, ""), "pass");
  EXPECT_EQ(verdict("NVIDIA GH200 144G HBM3e", 100, ""), "fail");
  EXPECT_EQ(verdict("NVIDIA GH200 120GB", 100, on_any_numa_node), "pass");
  EXPECT_EQ(verdict("NVIDIA GH200 120GB", 55, on_any_numa_node), "fail");
  EXPECT_EQ(verdict("NVIDIA GB300", 193, ""), "pass");
  EXPECT_EQ(verdict("NVIDIA GB300", 25, on_any_numa_node), "fail");
  EXPECT_EQ(verdict("NVIDIA GB10", 55, ""), "pass");
}

TEST(Floors, JudgeAnUnknownModelAloneOrAmongEquallySlowSiblings) {
  const auto copy = [](int position, double rate) {
    return measured(position, {with_memory_floor(speed("device_copy", rate), h100_specification)});
  };
  EXPECT_EQ(first_verdict({copy(0, 2540)}), "pass");
  EXPECT_EQ(first_verdict({copy(0, 1000)}), "fail");
  EXPECT_EQ(first_verdict({copy(0, 1000), copy(1, 1000), copy(2, 1000)}), "fail");
  EXPECT_EQ(first_verdict({copy(0, 1000)}, with_figure("device_copy", 1100, false)), "pass");
  EXPECT_EQ(first_verdict({copy(0, 1000)}, {.shares_gpus = true}), "inconclusive");
}

std::string verdict_of_all_reduce(int generation, int ranks, double busbw, bool is_guest = false) {
  auto node = sound_node(ranks);
  std::vector<Gpu> gpus;
  for (auto& device : node.nvml.devices) {
    device.health.max_pcie_generation = Reading::of(static_cast<std::uint64_t>(generation));
    device.health.is_virtual = Reading::of(is_guest ? 1 : 0);
    gpus.push_back(gpu_of(node, gpus.size()));
  }
  const auto figure = speed("all_reduce_busbw", busbw, {"PCIe", ranks, 1U << 28U});
  return first_verdict(
      {measured(0, {with_collective_floor(figure, gpus, node)}, node.nvml.devices[0].health)});
}

// L40S at Gen4 and RTX PRO 6000 at Gen5 are from ai-dynamo/aiconfigurator, and three A100s from
// NVIDIA/nccl-tests#178.
TEST(Floors, NoWorkingMachineFailsItsAllReduceOverPcieAndEachFailsOrWarnsAtATenth) {
  struct Machine {
    int generation;
    int ranks;
    double busbw;
    const char* as_it_is;
    const char* at_a_tenth;
  };
  for (const auto& [generation, ranks, busbw, as_it_is, at_a_tenth] :
       std::vector<Machine>{{4, 2, 20.1, "pass", "fail"},
                            {4, 4, 5.1, "pass!", "fail"},
                            {4, 8, 1.5, "pass!", "fail"},
                            {5, 2, 37.8, "pass", "fail"},
                            {5, 4, 25.7, "pass", "pass!"},
                            {5, 8, 20.3, "pass", "pass!"},
                            {4, 3, 20, "pass", "pass!"}}) {
    SCOPED_TRACE(busbw);
    for (const bool is_guest : {false, true}) {
      EXPECT_EQ(verdict_of_all_reduce(generation, ranks, busbw, is_guest), as_it_is);
      EXPECT_EQ(verdict_of_all_reduce(generation, ranks, busbw / 10, is_guest), at_a_tenth);
    }
  }
  EXPECT_EQ(verdict_of_all_reduce(4, 2, 0.7 * 20.1), "pass!");
  EXPECT_EQ(verdict_of_all_reduce(5, 2, 0.7 * 37.8), "pass!");
}

// The figures are those of an AWS p5, whose GPUs have Gen5 x16 behind a Gen4 x8 uplink.
TEST(Floors, ASlowerPortAboveTheGpuIsNoFault) {
  auto node = sound_node(2);
  const auto upload = [&](int position, double rate) {
    const auto place = static_cast<std::size_t>(position);
    return measured(
        position,
        {with_host_copy_floor(speed("host_to_device", rate, {"PCIe gen5 x16"}), gpu_of(node, place), node)},
        node.nvml.devices[place].health);
  };
  const auto ours = with_figure("host_to_device", 51, true);
  EXPECT_EQ(first_verdict({upload(0, 14.2)}, ours), "fail");
  node.kernel.gpus[0].slowest_port_gbs = 16;
  EXPECT_EQ(first_verdict({upload(0, 14.2), upload(1, 51)}, ours), "pass");
  EXPECT_EQ(first_verdict({upload(0, 3)}, ours), "fail");
  // An emulated port that claims less than was copied through it.
  node.kernel.gpus[0].slowest_port_gbs = 0.25;
  EXPECT_EQ(first_verdict({upload(0, 14.2)}, ours), "fail");

  for (auto& device : node.nvml.devices) device.health.is_virtual = Reading::of(1);
  EXPECT_EQ(first_verdict({upload(0, 14.2), upload(1, 14.3)}, ours), "pass!");
  // All at Gen1.
  EXPECT_EQ(first_verdict({upload(0, 3.2), upload(1, 3.2)}, ours), "fail");
  EXPECT_EQ(first_verdict({upload(0, 14.2), upload(1, 51)}, ours), "fail");
  EXPECT_EQ(first_verdict({upload(0, 14.2)}, {.profiles = ours.profiles, .shares_node = true}), "pass!");
  EXPECT_EQ(first_verdict({upload(0, 14.2)}, with_figure("host_to_device", 51, false)), "fail");
}

TEST(Floors, TheSlowestPortComesFromSysfs) {
  const ScratchFolder root{"sysfs"};
  const HostPaths paths{root.path()};
  auto folder = root.path() / "sys/devices/pci0000:00";
  for (const auto& [address, transfers, lanes] :
       std::vector<std::array<std::string, 3>>{{"0000:00:01.0", "16.0 GT/s PCIe\n", "8\n"},
                                               {"0000:01:00.0", "Unknown\n", "255\n"},
                                               {"0000:02:00.0", "32.0 GT/s PCIe\n", "16\n"},
                                               {"0000:03:00.0", "2.5 GT/s PCIe\n", "1\n"}}) {
    fs::create_directories(folder /= address);
    replace_files({{folder / "max_link_speed", transfers}, {folder / "max_link_width", lanes}});
  }
  replace_files({{folder / "vendor", "0x10de\n"}, {folder / "class", "0x030200\n"}});
  fs::create_directories(paths.pci_devices());
  fs::create_directory_symlink(folder, paths.pci_devices() / folder.filename());
  const auto card = read_kernel_view(paths).gpus.at(0);
  EXPECT_EQ(card.slowest_port_gbs, 16);
  EXPECT_EQ(card.slot_lanes, 16);
}

TEST(Floors, ThePowerCapExplainsASmallLossButNotFifteenPercent) {
  const auto tensor = [](int position, double rate, double megahertz, bool is_capped = true) {
    auto check = measured(
        position, {speed("tensor_fp16", rate), {.name = clock_of_figure("tensor_fp16"), .value = megahertz}});
    if (is_capped) check.result.measurements.push_back({.name = at_power_cap_measurement, .value = 100});
    return check;
  };
  const auto best = tensor(1, 100, 1000);
  EXPECT_EQ(first_verdict({tensor(0, 88, 880), best}), "pass");
  EXPECT_EQ(first_verdict({tensor(0, 88, 880, false), best}), "fail");
  EXPECT_EQ(first_verdict({tensor(0, 88, 1000), best}), "fail");
  EXPECT_EQ(first_verdict({tensor(0, 85, 850), best}), "fail");

  auto limited = tensor(0, 70, 700);
  limited.settings = {.power_limit_milliwatts = Reading::of(300),
                      .default_power_limit_milliwatts = Reading::of(700)};
  EXPECT_EQ(first_verdict({limited, best}, with_figure("tensor_fp16", 100, true)), "pass");
  EXPECT_EQ(first_verdict({limited, best}, with_figure("tensor_fp16", 100, false)), "fail");
}

TEST(Floors, ASlowMajorityOverPcieIsNoPass) {
  const auto pair = [](int position, double rate) {
    return measured(position, {speed("peer_copy", rate, {"PCIe gen4 x16, one switch"})});
  };
  EXPECT_EQ(first_verdict({pair(0, 2.5), pair(1, 2.5), pair(2, 25)}), "inconclusive");
  EXPECT_EQ(first_verdict({pair(0, 15), pair(1, 15), pair(2, 25)}), "pass");
}

}  // namespace
}  // namespace gpuvet::test
