#include "harness/judge/rdma.hpp"

#include <gmock/gmock.h>

#include "harness/judge/between_nodes.hpp"
#include "tests/judge/networked_node.hpp"

namespace gpuvet::test {
namespace {

class Rdma : public testing::Test {
 protected:
  [[nodiscard]] NodeView view(const Snapshot& seen = {}) const {
    return {Mode::nv, node, seen, whole_gpus(node)};
  }
  [[nodiscard]] std::string verdict_on(const AdapterTrial& trial) const {
    return blame_in(judge_adapter_trial({node.network.adapters[1], gpu_of(node, 1)}, trial, 50, view()));
  }

  Snapshot node = networked_node(8);
};

TEST_F(Rdma, HostMemoryTellsTheAdapterFromGpuDirect) {
  using enum RdmaTransfer::Trouble;
  const RdmaTransfer fast{.words = {.count = 8}, .rate = 48};
  const RdmaTransfer slow{.words = {.count = 8}, .rate = 20};
  const RdmaTransfer wrong{.words = {.count = 8, .mismatched = 1}};
  const RdmaTransfer refused{registering, "ibv_reg_mr: Cannot allocate memory", ENOMEM};
  const std::string gpudirect = "fail network.gpudirect-off:fix-config mlx5_1";
  const std::string corruption = "fail network.corruption:repair mlx5_1";
  EXPECT_EQ(verdict_on({fast}), "pass");
  EXPECT_EQ(verdict_on({slow, fast}), gpudirect);
  EXPECT_EQ(verdict_on({refused, fast}), gpudirect);
  EXPECT_EQ(verdict_on({RdmaTransfer{silence}, fast}), gpudirect);
  EXPECT_EQ(verdict_on({RdmaTransfer{silence}, RdmaTransfer{silence}}),
            "fail network.adapter-hang:reboot mlx5_1");
  for (const auto& staged : {fast, wrong, refused}) EXPECT_EQ(verdict_on({wrong, staged}), corruption);
  EXPECT_EQ(verdict_on({refused, refused}), "fail network.no-rdma:fix-config mlx5_1");
  node.host.memlock->soft = std::uint64_t{100} << 20U;
  EXPECT_EQ(verdict_on({refused, refused}), "fail host.memlock:fix-config");
  device_at(node, "0000:41:01.0").acs_control = Reading::of(0x1d);
  EXPECT_EQ(verdict_on({slow, fast}), "fail host.acs:fix-config");
}

TEST_F(Rdma, TwoPortsOfOneCardShareItsLink) {
  auto pairs = pairs_for_verbs(whole_gpus(node), node);
  EXPECT_EQ(expected_rate_of(pairs[0], pairs, node), 50);
  pairs[1].adapter.pci = "0000:20:00.1";
  add_pci_device(node, "0000:20:00.1", "15b3:1021", {});
  EXPECT_NEAR(expected_rate_of(pairs[0], pairs, node), 27.2, 0.1);
}

TEST_F(Rdma, GpuDirectIsAskedOnlyOfGpusThatCanAndAdaptersThatAreNear) {
  const auto verdict = [&] { return summary_of(judge_gpudirect(whole_gpus(node), node)); };
  node.host.has_peer_memory = false;
  EXPECT_EQ(verdict(), "fail network.gpudirect-off:fix-config");
  for (auto& device : node.cuda.devices) device.can_dma_buf = true;
  EXPECT_EQ(verdict(), "pass");
  for (auto& device : node.cuda.devices) device = {.pci = device.pci};
  EXPECT_EQ(verdict(), "skip");
  node = networked_node(2);
  for (auto& adapter : node.network.adapters) adapter.link_layer = link_layers::efa;
  EXPECT_EQ(verdict(), "skip");
}

TEST_F(Rdma, AContainerIsToldWhatToInstallOrBind) {
  auto seen = node;
  const auto remedy = [&] {
    return judge_container_adapters(view(seen), false, false).result().findings.at(0).remedy;
  };
  EXPECT_EQ(summary_of(judge_container_adapters(view(seen), false, true)), "pass");
  seen.network.verbs->devices.clear();
  EXPECT_EQ(summary_of(judge_container_adapters(view(seen), false, false)), "skip (container.rdma-missing)");
  EXPECT_EQ(summary_of(judge_container_adapters(view(seen), false, true)),
            "fail container.rdma-missing:fix-config");
  EXPECT_THAT(remedy(), testing::HasSubstr("providers in the image"));
  seen.network.verbs->without_device_file = {"mlx5_0"};
  EXPECT_THAT(remedy(), testing::HasSubstr("Bind /dev/infiniband"));
  seen.network.verbs->error = "libibverbs.so.1: cannot open shared object file";
  EXPECT_THAT(remedy(), testing::HasSubstr("libraries in the image"));
  EXPECT_EQ(summary_of(judge_container_adapters(view(seen), true, false)), "skip");
}

// The figures are those that users have published for healthy nodes, in the issues of NCCL and nccl-tests.
TEST_F(Rdma, TheFloorBetweenNodesLiesWellBelowPublishedHealthyRings) {
  const auto floor_of = [&](int ranks) {
    return busbw_with_floor(0, "", ranks, {bandwidth_of(whole_gpus(node), node)}).min.value_or(0);
  };
  EXPECT_THAT(floor_of(16), testing::AllOf(testing::Lt(0.8 * 370), testing::Gt(0.7 * 370)));
  EXPECT_LT(floor_of(512), 100);
  for (auto& adapter : node.network.adapters) adapter.gbps = 200;
  EXPECT_THAT(floor_of(16), testing::AllOf(testing::Lt(0.8 * 192), testing::Gt(0.7 * 192)));
  for (auto& device : node.nvml.devices) device.links.clear();
  EXPECT_EQ(floor_of(16), 3);
  node.network = {};
  EXPECT_EQ(floor_of(16), 0);
}

}  // namespace
}  // namespace gpuvet::test
