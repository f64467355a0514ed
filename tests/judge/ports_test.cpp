#include <gmock/gmock.h>

#include "tests/judge/networked_node.hpp"

namespace gpuvet::test {
namespace {

std::string ports_verdict(const Snapshot& node) { return blame_in(judge_saved_adapters(node)); }

/// As ibstat shows them: without PCI addresses.
Snapshot with_ports(std::vector<Adapter> ports) { return {.network = {.adapters = std::move(ports)}}; }

std::vector<Adapter> ports_like(int count, const Adapter& example, int first = 0) {
  std::vector ports(static_cast<std::size_t>(count), example);
  for (auto& port : ports) port.name = fmt::format("mlx5_{}", first++);
  return ports;
}

TEST(Ports, OneThatIsDownOrSlowIsNamedWhereverItSits) {
  for (std::size_t place = 0; place < 8; ++place) {
    auto node = networked_node(8);
    EXPECT_EQ(ports_verdict(node), "pass");
    auto& port = node.network.adapters[place];
    port.gbps = 200;
    EXPECT_EQ(ports_verdict(node), "fail network.port-slow:repair " + port.name);
    // Also after a boot with the cable out.
    take_down(port, false);
    EXPECT_EQ(ports_verdict(node), "fail network.port-down:repair " + port.name);
    port.state = "init";
    EXPECT_EQ(ports_verdict(node), "fail network.port-down:fix-config " + port.name);
    port.state = "";
    EXPECT_EQ(ports_verdict(node), "inconclusive");
  }
}

TEST(Ports, AFaultThatAllShareIsFoundBesideAWorkingManagementPort) {
  for (const auto layer : {link_layers::infiniband, link_layers::ethernet}) {
    auto ports = ports_like(4, active_port("", "MT4129", layer));
    for (auto& port : ports) take_down(port, false);
    ports.push_back(active_port("mlx5_9", "MT4125", link_layers::ethernet, 100));
    // Nothing shows that they were ever cabled, so the node fails but is not drained.
    EXPECT_THAT(ports_verdict(with_ports(ports)), testing::StartsWith("fail network.port-down:fix-config"));
    ports[0].was_used = true;
    EXPECT_THAT(ports_verdict(with_ports(ports)), testing::StartsWith("fail network.port-down:repair"));
  }
  EXPECT_EQ(ports_verdict(with_ports({active_port("mlx5_0", "MT4123", link_layers::infiniband, 10)})),
            "fail network.port-slow:repair mlx5_0");
}

TEST(Ports, ManagementAdaptersAndVirtualFunctionsRaiseNoAlarm) {
  auto node = networked_node(2);
  const auto add_down = [&](Adapter port) -> Adapter& {
    take_down(port);
    return node.network.adapters.emplace_back(port);
  };
  add_down(active_port("mlx5_10", "MT4125", link_layers::ethernet));
  add_down(active_port("irdma0", "", link_layers::iwarp));
  for (const auto& port : ports_like(8, active_port(""), 20)) add_down(port).is_virtual_function = true;
  // A card for storage, of the same model, that shares no switch with a GPU.
  add_down(active_port("mlx5_11")).pci = "0000:f0:00.0";
  EXPECT_EQ(ports_verdict(node), "pass");
  EXPECT_EQ(adapter_labels(job_adapters(node)), "mlx5_0, mlx5_1");

  auto b200 = with_ports(ports_like(4, active_port("", "MT4129", link_layers::infiniband, 100)));
  for (int function = 0; auto& port : b200.network.adapters)
    port.pci = fmt::format("0000:05:00.{}", function++);
  auto& frontend =
      b200.network.adapters.emplace_back(active_port("mlx5_4", "MT4125", link_layers::ethernet, 200));
  frontend.has_default_route = true;
  EXPECT_TRUE(job_adapters(b200).empty());
}

TEST(Ports, ASecondPortIsUnusedUnlessItHadALinkOrAllOtherCardsUseTheirs) {
  auto ports = ports_like(8, active_port(""));
  for (std::size_t index = 0; index < ports.size(); ++index)
    ports[index].card_guid = std::to_string(index / 2);
  take_down(ports[1], false);
  EXPECT_EQ(ports_verdict(with_ports(ports)), "fail network.port-down:repair mlx5_1");
  for (const std::size_t second : {3U, 5U, 7U}) take_down(ports[second], false);
  EXPECT_EQ(ports_verdict(with_ports(ports)), "pass");
  take_down(ports[4], false);
  EXPECT_EQ(ports_verdict(with_ports(ports)), "fail network.port-down:repair mlx5_4");
}

TEST(Ports, HalfOfThemUncabledIsAWarningOnlyIfEveryGpuKeepsItsShare) {
  auto flat = with_ports(ports_like(4, active_port("")));
  for (const std::size_t place : {1U, 3U}) take_down(flat.network.adapters[place], false);
  EXPECT_EQ(ports_verdict(flat), "pass (network.port-down) (network.port-down) mlx5_1 mlx5_3");
  flat.network.adapters[1].was_used = true;
  EXPECT_THAT(ports_verdict(flat), testing::StartsWith("fail"));

  auto node = networked_node(4);
  for (const std::size_t place : {1U, 3U}) take_down(node.network.adapters[place], false);
  EXPECT_THAT(ports_verdict(node), testing::StartsWith("fail"));
}

TEST(Ports, EthernetThatMayOnlyCarryTcpGivesAtMostWarnings) {
  auto ports = ports_like(2, active_port("", "BCM57414", link_layers::ethernet, 25));
  take_down(ports[1]);
  EXPECT_EQ(ports_verdict(with_ports(ports)), "pass (network.port-down) mlx5_1");
  EXPECT_EQ(summary_of(judge_adapters(with_ports({ports[1]}))), "skip");
}

TEST(Ports, ABondFailsForOneMember) {
  auto node = networked_node(2);
  node.network.adapters[1].members_down = {"eth3"};
  EXPECT_EQ(ports_verdict(node), "fail network.port-down:repair mlx5_1");
}

TEST(Adapters, OneIsMissingFromTheKernelOrFromTheBus) {
  auto node = networked_node(8);
  node.network.adapters.erase(node.network.adapters.begin() + 3);
  EXPECT_EQ(ports_verdict(node), "fail network.adapter-missing:repair 0000:23:00.0");
  std::erase_if(node.host.devices, [](const PciDevice& device) { return device.pci == "0000:23:00.0"; });
  EXPECT_EQ(ports_verdict(node), "fail network.adapter-missing:repair");

  auto without_driver = networked_node(1);
  without_driver.network.adapters.clear();
  EXPECT_EQ(ports_verdict(without_driver), "fail network.adapter-missing:fix-config 0000:20:00.0");
  device_at(without_driver, "0000:20:00.0").driver = "vfio-pci";
  EXPECT_EQ(summary_of(judge_adapters(without_driver)), "skip");
}

TEST(Adapters, FirmwareIsComparedWithinOneModel) {
  auto node = networked_node(4);
  node.network.adapters[2].firmware = "28.37.1014";
  EXPECT_EQ(ports_verdict(node), "pass (network.firmware-differs) mlx5_2");
  // It has replaced a broken card, and is still judged.
  node.network.adapters[2].model = "MT4131";
  EXPECT_EQ(ports_verdict(node), "pass");
  take_down(node.network.adapters[2]);
  EXPECT_EQ(ports_verdict(node), "fail network.port-down:repair mlx5_2");
}

TEST(Adapters, AJobIsJudgedByThoseBesideItsGpus) {
  const auto node = networked_node(4);
  EXPECT_EQ(adapter_labels(adapters_serving({gpu_of(node, 2)}, node)), "mlx5_2");
  auto flat = node;
  flat.host.devices.clear();
  EXPECT_EQ(adapters_serving({gpu_of(node, 2)}, flat).size(), 4);
  const auto spread = pair_with_gpus(flat.network.adapters, whole_gpus(flat), flat);
  EXPECT_EQ(distinct(mapped(spread, [](const AdapterAndGpu& pair) { return pair.gpu.label; })).size(), 4);
}

TEST(PortCounters, GrowthIsJudgedAndAFullOneIsUnknown) {
  const auto verdict = [](const char* name, std::uint64_t first, std::uint64_t second, double seconds = 60) {
    auto before = networked_node(2);
    auto after = before;
    before.network.adapters[0].counters[name] = first;
    after.network.adapters[0].counters[name] = second;
    return judge_port_changes(before.network.adapters[0], before, after, seconds);
  };
  const std::string fails = "fail network.link-errors:repair mlx5_0";
  EXPECT_EQ(blame_in(verdict("link_downed", 200, 200)), "pass");
  EXPECT_EQ(blame_in(verdict("link_downed", 200, 201)), fails);
  EXPECT_EQ(blame_in(verdict("link_downed", 200, 0)), "pass");
  EXPECT_THAT(verdict("link_downed", 255, 255).result().reason, testing::HasSubstr("link_downed is unknown"));
  EXPECT_EQ(blame_in(verdict("symbol_error", 0, 20)), "pass");
  EXPECT_EQ(blame_in(verdict("symbol_error", 0, 100)), fails);
  EXPECT_EQ(blame_in(verdict("symbol_error", 0, 100, 3600)), "pass");
  EXPECT_EQ(blame_in(verdict("port_rcv_errors", 0, 9000)), "pass (network.link-errors) mlx5_0");
}

TEST(PortCounters, APortThatGetsWorseFails) {
  const auto before = networked_node(2);
  auto after = before;
  const auto verdict = [&] {
    return blame_in(judge_port_changes(before.network.adapters[1], before, after, 10));
  };
  after.network.adapters[1].gbps = 100;
  EXPECT_EQ(verdict(), "fail network.port-slow:repair mlx5_1");
  take_down(after.network.adapters[1]);
  EXPECT_EQ(verdict(), "fail network.port-down:repair mlx5_1");
  after.network.adapters.pop_back();
  EXPECT_EQ(verdict(), "fail network.adapter-missing:repair mlx5_1");
  after.network = {.gap = "the reader was killed"};
  EXPECT_EQ(verdict(), "inconclusive");
}

}  // namespace
}  // namespace gpuvet::test
