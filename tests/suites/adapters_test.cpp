// The network and host suites, on simulated nodes.
#include "tests/support/fault_cases.hpp"
#include "tests/support/program.hpp"

namespace gpuvet::test {
namespace {

const Words network_and_host{"--only", "network", "--only", "host"};

class NetworkFault : public ProgramTest, public testing::WithParamInterface<std::size_t> {};

TEST_P(NetworkFault, GivesItsFindingAndItsAdapter) {
  const auto& fault = network_fault_cases.at(GetParam());
  const FaultPlace place{.gpu = pick(4), .adapter = pick(4)};
  SCOPED_TRACE(fault.spec(place));
  const auto outcome =
      run(Words{"--simulate", tiny("dgx-h100", 4), "--fault", fault.spec(place), "--timeout", "6"} +
          network_and_host);
  ASSERT_THAT(outcome, EndsWith(1, fault.code));
  EXPECT_EQ(outcome.codes(), Words{fault.code});
  EXPECT_EQ(outcome.first_finding().at("subject").value("adapter", ""),
            contains(fault.blames, "a") ? fmt::format("mlx5_{}", place.adapter) : "");
}

INSTANTIATE_TEST_SUITE_P(Every, NetworkFault, testing::Range(std::size_t{0}, network_fault_cases.size()),
                         [](const auto& item) {
                           const auto& fault = network_fault_cases.at(item.param);
                           return spelled_with('_', fault.name) +
                                  (contains(fault.arguments, "when") ? "_under_load" : "");
                         });

using SimulatedNetwork = ProgramTest;

TEST_F(SimulatedNetwork, EachAdapterWritesToTheGpuBesideItByEitherRoute) {
  for (const auto& [route, network] : Environment{{"peermem", "infiniband"}, {"dma-buf", "roce"}}) {
    const auto node = tiny("dgx-a100", 8, {{"network", network}, {"behaviour", {{"gpudirect", route}}}});
    const auto outcome = run(Words{"--simulate", node} + network_and_host);
    ASSERT_THAT(outcome, Passes());
    EXPECT_TRUE(outcome.report.at("findings").empty());
    EXPECT_EQ(outcome.checks("network.verbs/").size(), 8);
    EXPECT_THAT(outcome.checks("network.verbs/mlx5_1").at(0).at("reason"), HasSubstr("the memory of gpu5"));
    EXPECT_THAT(outcome.checks("network.adapters").at(0).at("reason"), HasSubstr("not judged: mlx5_8"));
  }
  expect_valid_json_report();
}

TEST_F(SimulatedNetwork, AnAdapterThatRefusesGpuMemoryIsNotBlamedItself) {
  const auto node = tiny("dgx-a100", 1, {{"behaviour", {{"gpudirect", "refused-dma-buf"}}}});
  const auto outcome = run({"--simulate", node, "--only", "network"});
  ASSERT_THAT(outcome, EndsWith(1, "network.gpudirect-off"));
  EXPECT_THAT(outcome.first_finding().at("message"), HasSubstr("host memory works"));
}

TEST_F(SimulatedNetwork, AdaptersThatAreAllSlowFailAgainstTheirPortsRate) {
  const auto outcome =
      run({"--simulate", tiny("dgx-a100", 2), "--only", "network", "--fault",
           "slow-adapter:adapter=mlx5_0,factor=0.6", "--fault", "slow-adapter:adapter=mlx5_1,factor=0.6"});
  EXPECT_EQ(outcome.codes(), Words(2, "performance.adapter-bandwidth"));
}

TEST_F(SimulatedNetwork, APartOfANodeIsJudgedByItsOwnAdaptersAndNotForSpeed) {
  // mlx5_2 and mlx5_3 are beside gpu0 and gpu1.
  const Words part{"--simulate", tiny("dgx-a100", 4, {{"granted_gpus", {0, 1}}}), "--only", "network",
                   "--fault"};
  EXPECT_THAT(run(part + Words{"port-down:adapter=mlx5_0"}), Passes());
  EXPECT_THAT(run(part + Words{"port-down:adapter=mlx5_3"}), EndsWith(1, "network.port-down"));
  const auto slow = run(part + Words{"slow-adapter:adapter=mlx5_3,factor=0.5"});
  EXPECT_EQ(slow.status, 3);
  EXPECT_EQ(slow.statuses("network.verbs/mlx5_3"), "inconclusive");
}

TEST_F(SimulatedNetwork, ADeadDriverDoesNotHideADeadPort) {
  const auto outcome =
      quick(small_dgx(), {"--fault", "driver-mismatch", "--fault", "port-down:adapter=mlx5_1"});
  EXPECT_EQ(outcome.codes(), (Words{"driver.version-mismatch", "network.port-down"}));
}

TEST_F(SimulatedNetwork, AnAdapterWhoseFilesNeverAnswerIsNamedAndTheGpusAreStillChecked) {
  const auto outcome = quick_after("cd $NODE/sys/class/infiniband/mlx5_1; rm fw_ver; mkfifo fw_ver; cd /",
                                   small_dgx(), {"--only", "network", "--only", "runtime.available"});
  ASSERT_EQ(outcome.codes(), Words{"network.adapter-hang"});
  EXPECT_EQ(outcome.first_finding().at("subject").at("adapter"), "mlx5_1");
  EXPECT_EQ(outcome.statuses("runtime.available"), "pass");
}

TEST_F(SimulatedNetwork, AnImageWithoutAProviderIsAWarningInItsMode) {
  const auto outcome =
      quick(small_dgx(), {"--gpu-flag", "both", "--only", "network", "--fault", "rdma-missing:mode=nvccli"});
  EXPECT_THAT(outcome, Passes());
  ASSERT_EQ(outcome.codes("warning"), Words{"container.rdma-missing"});
  EXPECT_EQ(outcome.first_finding().at("modes"), json::array({"nvccli"}));
  EXPECT_EQ(outcome.statuses("network.container", "nv"), "pass");
}

TEST_F(SimulatedNetwork, ANodeWithoutAdaptersSkips) {
  const auto outcome = run({"--simulate", tiny("pcie-l40s", 1), "--only", "network", "--only", "runtime"});
  EXPECT_THAT(outcome, Passes());
  EXPECT_EQ(outcome.statuses("network."), "skip");
}

TEST_F(SimulatedNetwork, TheHealthHookAndASnapshotSeeTheSameFaults) {
  for (const auto& [fault, drains] : std::map<std::string, bool>{{"port-down:adapter=mlx5_1", true},
                                                                 {"adapter-missing:adapter=mlx5_0", true},
                                                                 {"switch-narrow:gpu=0", true},
                                                                 {"acs-on", false},
                                                                 {"gpudirect-off", false}}) {
    const Words node{"--simulate", tiny("dgx-a100", 4), "--fault", fault};
    const auto code = find_by(network_fault_cases, split(fault, ':').front(), &FaultCase::name)->code;
    const auto hook = execute(Words{program, "hook", "health", "--timeout", "0.1"} + node);
    EXPECT_EQ(hook.status, drains ? 1 : 0) << fault;
    EXPECT_EQ(contains(hook.out, code), drains) << hook.out;
    const auto snapshot = write("snapshot.json", execute(Words{program, "snapshot"} + node).out);
    EXPECT_THAT(execute({program, "explain", snapshot}).out, HasSubstr("error " + code));
  }
}

TEST_F(SimulatedNetwork, BenchTimesEachAdapter) {
  const auto outcome = execute({program, "bench", "--simulate", small_dgx(), "--fault",
                                "slow-adapter:adapter=mlx5_1,factor=0.5", "--benchmark_filter=adapter_write",
                                "--benchmark_format=json"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const auto entries = json::parse(outcome.out).at("benchmarks");
  ASSERT_EQ(entries.size(), 2);
  EXPECT_THAT(entries[0].at("name"), HasSubstr("mlx5_1"));
  EXPECT_NEAR(entries[0].value("GB/s", 0.0) / entries[1].value("GB/s", 0.0), 0.5, 0.01);
}

}  // namespace
}  // namespace gpuvet::test
