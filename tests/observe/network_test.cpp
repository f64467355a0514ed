// Reading adapters from sysfs and from ibstat's output.
#include "harness/model/pci_tree.hpp"
#include "harness/observe/host_view.hpp"
#include "harness/observe/network_view.hpp"
#include "tests/judge/networked_node.hpp"
#include "tests/support/program.hpp"

namespace gpuvet::test {
namespace {

const fs::path published_captures = source_folder / "../shared/machines/network";

class Sysfs : public ProgramTest {
 protected:
  void put(const std::string& path, const std::string& line) { write("root/sys/class/" + path, line + "\n"); }
  [[nodiscard]] Snapshot look() const {
    return {.network = read_network_view({.paths = {folder() / "root"}}, [](const std::string&) {})};
  }
  void put_port(const std::string& name, const std::string& layer) {
    put("infiniband/" + name + "/ports/1/state", "4: ACTIVE");
    put("infiniband/" + name + "/ports/1/rate", "200 Gb/sec (4X HDR)");
    put("infiniband/" + name + "/ports/1/link_layer", layer);
  }
};

TEST_F(Sysfs, OddFilesAreUnknownAndNeverZero) {
  put_port("mlx5_0", "InfiniBand");
  put("infiniband/mlx5_0/ports/1/rate", "Unknown");
  put("infiniband/mlx5_0/ports/1/counters/symbol_error", "N/A (no PMA)");
  put("infiniband/mlx5_0/ports/1/counters/link_downed", "-1");
  put("infiniband/mlx5_0/ports/1/counters/port_rcv_errors/is_a_folder", "");
  put("infiniband/mlx5_0/ports/junk", "");
  put("infiniband/empty/fw_ver", std::string(3, '\0'));
  const auto node = look();
  ASSERT_EQ(node.network.adapters.size(), 1);
  EXPECT_TRUE(node.network.adapters[0].counters.empty());
  EXPECT_EQ(judge_port(node.network.adapters[0], node).result().reason, "active; its rate is unknown");
  put("infiniband/mlx5_0/ports/1/state", "\xff");
  EXPECT_EQ(summary_of(judge_saved_adapters(look())), "inconclusive");
}

TEST_F(Sysfs, ABondsMembersAndTheDefaultRouteAreFollowed) {
  put_port("mlx5_bond_0", "Ethernet");
  put("infiniband/mlx5_bond_0/device/net/eth0/master/bonding/slaves", "eth0 eth1");
  put("infiniband/mlx5_bond_0/ports/1/counters/link_downed", "0");
  put("net/eth0/bonding_slave/mii_status", "up");
  put("net/eth1/bonding_slave/mii_status", "down");
  EXPECT_EQ(look().network.adapters.at(0).members_down, Words{"eth1"});
  EXPECT_EQ(job_adapters(look()).size(), 1);

  put("net/bond0.7/lower_bond0", "");
  put("net/bond0/lower_eth0", "");
  write("root/proc/net/route",
        "Iface\tDestination\nbond0.7\t00000000\t010200C0\t0003\t0\t0\t0\t00000000\t0\t0\t0\n");
  EXPECT_TRUE(job_adapters(look()).empty());
  EXPECT_TRUE(look().network.adapters.at(0).counters.empty()) << "a management adapter is not asked";
}

TEST_F(Sysfs, EfaAndSlingshotAreJudgedButGetNoVerbsCheck) {
  const std::vector<Gpu> gpus{{.label = "gpu0"}};
  put_port("rdmap16s27", "Unknown");
  put("infiniband/rdmap16s27/device/vendor", "0x1d0f");
  EXPECT_EQ(job_adapters(look()).at(0).link_layer, "EFA");
  EXPECT_TRUE(pairs_for_verbs(gpus, look()).empty());
  remove_tree(folder() / "root");
  for (const std::string number : {"0", "1"}) {
    put("cxi/cxi" + number + "/device/net/hsn" + number + "/operstate", number == "0" ? "up" : "down");
    put("cxi/cxi" + number + "/device/net/hsn" + number + "/speed", number == "0" ? "200000" : "-1");
    put("cxi/cxi" + number + "/device/net/hsn" + number + "/carrier_up_count", "1");
  }
  EXPECT_EQ(blame_in(judge_saved_adapters(look())), "fail network.port-down:repair cxi1");
  EXPECT_TRUE(pairs_for_verbs(gpus, look()).empty());
}

/// Four InfiniBand ports, of which the third is down if `is_broken`.
std::string ibstat_output(bool is_broken) {
  std::string text;
  for (int number = 0; number < 4; ++number) {
    const bool is_down = is_broken && number == 2;
    text += fmt::format(
        "CA 'mlx5_{0}'\n\tCA type: MT4123\n\tNumber of ports: 1\n\tFirmware version: 20.39.1002\n\tNode "
        "GUID: 0x0{0}1\n"
        "\tSystem image GUID: 0x0{0}1\n\tPort 1:\n\t\tState: {1}\n\t\tPhysical state: {2}\n\t\tRate: {3}\n"
        "\t\tBase lid: 4{0}\n\t\tLink layer: InfiniBand\n",
        number, is_down ? "Down" : "Active", is_down ? "Polling" : "LinkUp", is_down ? 10 : 200);
  }
  return text;
}

class Ibstat : public ProgramTest {
 protected:
  Outcome explain_file(const std::string& file) {
    auto outcome = execute({program, "explain", "--json", file});
    outcome.report = json::parse(outcome.out);
    return outcome;
  }
  Outcome explain_text(const std::string& text) { return explain_file(write("ibstat.txt", text)); }
  static Words blamed_adapters(const Outcome& outcome) {
    return mapped(outcome.report.at("findings"),
                  [](const json& found) { return found.at("subject").value("adapter", ""); });
  }
};

TEST_F(Ibstat, GivesTheSameVerdictHoweverItWasPasted) {
  const std::vector<std::function<std::string(const std::string&)>> forms{
      [](const auto& line) { return line + "\n"; },
      [](const auto& line) { return line + "\r\n"; },
      [](const auto& line) { return trim(line) + "\n\n"; },
      [](const auto& line) { return "    " + line + "  \n"; },
      [](const auto& line) { return "> " + line + "\n"; },
      [](const auto& line) { return to_lower(line) + "\n"; },
      [](const auto& line) { return "gpu17: " + line + "\n"; }};
  for (const auto& form : forms) {
    for (const bool is_broken : {false, true}) {
      std::string text = "\xef\xbb\xbf$ ibstat\n";
      for (const auto& line : split(ibstat_output(is_broken), '\n')) text += form(line);
      const auto outcome = explain_text(text);
      EXPECT_EQ(outcome.status, is_broken ? 1 : 0) << text;
      EXPECT_EQ(blamed_adapters(outcome), is_broken ? Words{"mlx5_2"} : Words{}) << text;
    }
  }
}

TEST_F(Ibstat, TellsNodesApartAndNeverPassesHalfAnOutput) {
  const auto sound = split(ibstat_output(false), '\n');
  const auto broken = split(ibstat_output(true), '\n');
  std::string mixed;
  for (std::size_t line = 0; line < sound.size(); ++line)
    mixed += "n1: " + sound[line] + "\nn2: " + broken[line] + "\n";
  const auto outcome = explain_text(mixed);
  ASSERT_EQ(outcome.codes(), Words{"network.port-down"});
  EXPECT_EQ(outcome.first_finding().at("subject").at("node"), "n2");
  EXPECT_EQ(explain_text(ibstat_output(false) + ibstat_output(true)).status, 1);
  const auto whole = ibstat_output(false);
  EXPECT_EQ(explain_text(whole.substr(0, whole.rfind("\t\tState"))).status, 3);
}

class PublishedCaptures : public Ibstat {
 protected:
  void SetUp() override {
    if (!path_exists(published_captures)) GTEST_SKIP() << "the published captures are not here";
  }
};

TEST_F(PublishedCaptures, IbstatGivesTheKnownVerdicts) {
  int judged = 0;
  for (const auto& row : split(read_file(published_captures / "../EXPECTED.tsv").value(), '\n')) {
    if (!row.starts_with("network/")) continue;
    SCOPED_TRACE(row);
    ++judged;
    const auto cells = split(row, '\t');
    const auto outcome = explain_file(published_captures / ".." / cells[0]);
    EXPECT_EQ(outcome.status, cells[1] == "none" ? 0 : 1);
    EXPECT_THAT(outcome.codes(), testing::Each(cells[1]));
    EXPECT_THAT(blamed_adapters(outcome),
                testing::UnorderedElementsAreArray(cells[1] == "none" ? Words{} : split(cells[2], ' ')));
  }
  EXPECT_GE(judged, 3);
}

TEST_F(PublishedCaptures, TheSysfsOfAnH100PassesWithItsFullCounters) {
  for (const auto& row : split(read_file(published_captures / "sysfs-h100.tsv").value(), '\n')) {
    if (const auto cells = split(row, '\t'); cells.size() == 2)
      write("root/sys/class/infiniband/" + cells[0], cells[1] + "\n");
  }
  const Snapshot node{.network =
                          read_network_view({.paths = {folder() / "root"}}, [](const std::string&) {})};
  EXPECT_EQ(summary_of(judge_saved_adapters(node)), "pass");
  ASSERT_EQ(job_adapters(node).size(), 8);
  for (const auto& port : job_adapters(node)) {
    EXPECT_EQ(port.counters.size(), 7);
    EXPECT_EQ(summary_of(judge_port_changes(port, node, node, 60)), "pass");
  }
}

TEST_F(PublishedCaptures, ACloudsTopologyFileGivesEachAdapterItsGpus) {
  Snapshot node;
  for (const char* pci :
       {"0001:00:00.0", "0002:00:00.0", "0101:00:00.0", "0000:10:1b.0", "0000:10:1d.0", "0000:20:1c.0"})
    node.host.devices.push_back({.pci = pci});
  for (const char* file : {"azure-ndv5-topo.xml", "aws-p4d-topo.xml"})
    declare_switches(read_file(published_captures / file).value(), node.host.devices);
  EXPECT_TRUE(share_a_switch("0101:00:00.0", "0001:00:00.0", node));
  EXPECT_EQ(closeness_of("0101:00:00.0", "0002:00:00.0", node), 1);
  EXPECT_TRUE(share_a_switch("0000:10:1b.0", "0000:10:1d.0", node));
  EXPECT_FALSE(share_a_switch("0000:10:1b.0", "0000:20:1c.0", node));
}

}  // namespace
}  // namespace gpuvet::test
