// The record of an acceptance: its JSON, CSV and summary, and the commands that read it.
#include "harness/model/node_details.hpp"
#include "harness/record/remember.hpp"
#include "harness/report/files.hpp"
#include "harness/report/fleet_wording.hpp"
#include "harness/report/parts_csv.hpp"
#include "harness/report/terminal.hpp"
#include "harness/results/fault_stories.hpp"
#include "tests/support/invented_acceptance.hpp"
#include "tests/support/program.hpp"

namespace gpuvet::test {
namespace {

std::size_t occurrences_in(const std::string& text, const std::string& part) {
  std::size_t count = 0;
  for (auto place = text.find(part); place != std::string::npos; place = text.find(part, place + 1)) ++count;
  return count;
}

class AcceptanceRecord : public ProgramTest {
 protected:
  /// Twelve nodes with two GPUs each, below three switches.
  Fleet deliver(const fs::path& place) {
    auto fleet = invented_acceptance(
        12, 2, 4, [&](const Report& report) { write_reports(report, folder_of_node(place, report.node)); });
    write_reports(fleet, place);
    return fleet;
  }

  /// Only the switch is at fault.
  Fleet deliver_healthy_nodes(const fs::path& place) {
    auto fleet = deliver(place);
    for (const auto& node :
         filtered(fleet.nodes, [](const NodeResult& one) { return one.verdict == Status::fail; }))
      remove_tree(folder_of_node(place, node.node));
    std::erase_if(fleet.nodes, [](const NodeResult& node) { return node.verdict == Status::fail; });
    conclude(fleet);
    write_reports(fleet, place);
    return fleet;
  }

  /// As Python's csv module reads them.
  json rows_of_csv(const std::string& text, const std::string& separator = ",") {
    const std::string reader =
        "import csv, json, sys; print(json.dumps(list(csv.reader(open(sys.argv[1], "
        "encoding='utf-8'), delimiter=sys.argv[2]))))";
    return json::parse(execute({GPUVET_PYTHON, "-c", reader, write("read.csv", text), separator}).out);
  }

  /// By "NODE LABEL".
  std::map<std::string, Environment> parts_in_csv(const std::string& text) {
    const auto rows = rows_of_csv(text).get<std::vector<Words>>();
    std::map<std::string, Environment> parts;
    for (const auto& row : rows | std::views::drop(1)) {
      EXPECT_EQ(row.size(), rows.front().size());
      for (std::size_t column = 0; column < row.size(); ++column)
        parts[row[0] + " " + row[2]][rows.front().at(column)] = row[column];
    }
    return parts;
  }
};

TEST_F(AcceptanceRecord, MergingItAgainLosesNothing) {
  const auto place = folder() / "accepted";
  deliver(place);
  // A job between nodes blames all of them.
  std::mt19937 random{1};  // NOLINT(bugprone-random-generator-seed)
  auto of_job = invented_delivery(3, 2, random);
  of_job.node = invented_name(1);
  write_reports(of_job, place / "fabric/1/heron001");

  const auto merged =
      execute({program, "report", place, "--out", out(), "--prometheus", folder() / "fleet.prom"});
  ASSERT_THAT(merged, EndsWith(1, "network.switch"));
  expect_valid_json_report();
  EXPECT_EQ(json::diff(json::parse(read_file(place / "report.json").value()), merged.report), json::array());
  for (const char* name : {"parts.csv", "junit.xml", "report.html"})
    EXPECT_TRUE(read_file(place / name) == read_file(fs::path{out()} / name)) << name;
  EXPECT_EQ(merged.first_finding().at("subject"), json::parse(R"({"node": "", "switch": "kestrelleaf2"})"));
  EXPECT_EQ(merged.statuses("fleet.fabric"), "fail");
  EXPECT_THAT(merged.junit, HasSubstr("part: switch kestrelleaf2"));
  EXPECT_THAT(merged.junit, HasSubstr("burn_in = 17 h"));
  EXPECT_THAT(merged.out, HasSubstr("error network.switch: switch kestrelleaf2\n"));
  EXPECT_THAT(merged.out, HasSubstr("Burn-in: 24 hours asked for, 24 rounds done; 11 of 12 nodes passed\n"));
  const auto metrics = read_file(folder() / "fleet.prom").value_or("");
  EXPECT_THAT(
      metrics,
      HasSubstr(R"(code="network.switch",severity="error",simulated="true",switch="kestrelleaf2"} 1)"));
  EXPECT_THAT(metrics, HasSubstr(R"(gpuvet_node_burn_in_seconds{node="heron007",simulated="true"} 61200)"));
}

TEST_F(AcceptanceRecord, ASwitchAloneFailsTheFleetInEveryMergeAndComparison) {
  const auto bad = folder() / "bad";
  const auto good = folder() / "good";
  EXPECT_EQ(headline_of(deliver_healthy_nodes(bad)), "9 of 9 nodes passed, but the fabric failed");
  auto healthy = deliver_healthy_nodes(good);
  healthy.fabric->verdict = Status::pass;
  healthy.fabric->faults.clear();
  conclude(healthy);
  write_reports(healthy, good);

  EXPECT_THAT(execute({program, "report", good, "--out", out()}), Passes());
  for (const auto& sources : {Words{bad}, Words{good, bad}, Words{bad, good}}) {
    const auto merged = execute(Words{program, "report", "--out", out()} + sources);
    EXPECT_THAT(merged, EndsWith(1, "network.switch"));
    EXPECT_EQ(merged.statuses("fleet.node"), "pass");
    EXPECT_EQ(merged.report.at("burn_in").at("nodes").size(), 12);
  }
  const auto worse = execute({program, "compare", good, bad});
  EXPECT_EQ(worse.status, 1);
  EXPECT_THAT(worse.out, HasSubstr("network.switch kestrelleaf2"));
  EXPECT_EQ(execute({program, "compare", bad, good}).status, 0);
  // Without a new test, nobody knows whether the switch was repaired.
  EXPECT_EQ(execute({program, "compare", bad, good / "nodes"}).status, 3);
}

TEST_F(AcceptanceRecord, ARepairedSwitchStaysOnThePage) {
  auto fleet = deliver_healthy_nodes(folder() / "repaired");
  fleet.fabric->verdict = Status::pass;
  fleet.fabric->closed_faults = std::exchange(fleet.fabric->faults, {});
  fleet.fabric->closed_faults.front().closed = "2026-03-04T05:06:07Z";
  conclude(fleet);
  write_reports(fleet, folder() / "repaired");
  ASSERT_THAT(execute({program, "report", folder() / "repaired", "--out", out()}), Passes());
  expect_valid_json_report();
  EXPECT_THAT(read_file(out() + "/report.html").value_or(""),
              testing::ContainsRegex("to be gone.*network.switch.*2026-03-04"));
}

TEST_F(AcceptanceRecord, RedactionHidesItsNodesSwitchesAndSerialNumbers) {
  const auto place = folder() / "accepted";
  write("accepted/summary.txt", render_summary(deliver(place), false));
  ASSERT_EQ(
      execute({program, "report", place, "--out", folder() / "merged", "--prometheus", place / "fleet.prom"})
          .status,
      1);
  for (const char* name :
       {"parts.csv", "report.html", "junit.xml", "summary.txt", "fleet.prom", "report.json"}) {
    const auto redacted = execute({program, "redact", place / name}).out;
    EXPECT_THAT(redacted, HasSubstr("performance.memory-bandwidth"));
    for (const char* secret : {"heron", "kestrel", "16500000", "16509999", "b83fd203", "7f3b9d", "CH77"}) {
      const auto leak = redacted.find(secret);
      EXPECT_EQ(leak, std::string::npos)
          << name << ": " << redacted.substr(std::max<std::size_t>(leak, 60) - 60, 120);
    }
    write(fs::path{"redacted"} / name, redacted);
  }
  const auto merged = execute({program, "report", folder() / "redacted/report.json", "--out", out()});
  EXPECT_THAT(merged, EndsWith(1, "network.switch"));
  EXPECT_EQ(merged.report.at("fabric").at("switches").at(2).at("switch"),
            merged.first_finding().at("subject").at("switch"));
}

TEST_F(AcceptanceRecord, TheCsvBlamesOnlyTheFaultyPartAndPassesOnlyATestedOne) {
  auto fleet = deliver(folder() / "accepted");
  fleet.nodes.push_back({.node = "silent", .reason = "it wrote no report"});
  fleet.nodes.push_back({.node = "cpu", .verdict = Status::skip});
  fleet.nodes.push_back(summarise(
      {.verdict = Status::pass,
       .node = "shallow",
       .gpus = {{.label = "gpu0_mig0", .uuid = "GPU-1"}, {.label = "gpu0_mig1", .uuid = "GPU-1"}}}));
  auto parts = parts_in_csv(render_parts_csv(fleet));
  EXPECT_EQ(parts.size(), (12 * 4) + 2);
  std::map<std::string, Words> by_verdict;
  for (auto& [name, part] : parts) by_verdict[part["verdict"]].push_back(name);
  EXPECT_EQ(by_verdict["fail"], (Words{"heron003 gpu1", "heron005 mlx5_0"}));
  EXPECT_EQ(by_verdict["inconclusive"],
            (Words{"heron007 gpu0", "heron007 gpu1", "heron007 mlx5_0", "heron007 mlx5_1", "silent "}));
  EXPECT_EQ(by_verdict["skip"], Words{"shallow gpu0"});

  auto& slow = parts["heron003 gpu1"];
  EXPECT_EQ(slow["serial"], "1650000000301");
  EXPECT_EQ(slow["findings"], "performance.memory-bandwidth");
  EXPECT_EQ(slow["simulated"], "true");
  EXPECT_EQ(slow["burn_in_hours"], "24.0000");
  EXPECT_NEAR(parse_decimal(slow["device_copy_gbs"]).value_or(0), 0.7 * 2600, 100);
  EXPECT_EQ(slow["device_copy_min_gbs"], "2340.00");
  EXPECT_EQ(parts["heron005 mlx5_0"]["guid"], "0xb83fd20300000500");
  EXPECT_NEAR(parse_decimal(parts["heron005 mlx5_0"]["adapter_write_gbs"]).value_or(0), 24, 1);
}

TEST_F(AcceptanceRecord, NoCellOfTheCsvCanActAsAFormula) {
  Fleet fleet;
  const Words pieces{"=", "+", "-", "@", "＝", "\t", "\r", "\n", " ", ",", ";", "\"", "'", "SUM(1)", "\xff"};
  for (int node = 0; node < 300; ++node) {
    std::string text;
    for (int length = 1 + pick(5); length > 0; --length)
      text += pieces.at(static_cast<std::size_t>(pick(static_cast<int>(pieces.size()))));
    fleet.nodes.push_back(summarise(
        {.node = text, .driver_version = text, .gpus = {{.label = "gpu0", .name = text, .serial = text}}}));
  }
  for (const std::string separator : {",", ";"}) {
    const auto rows = rows_of_csv(render_parts_csv(fleet), separator).get<std::vector<Words>>();
    if (separator == ",") {
      EXPECT_THAT(rows,
                  testing::AllOf(testing::SizeIs(301), testing::Each(testing::SizeIs(rows.front().size()))));
    }
    for (const auto& row : rows)
      EXPECT_THAT(row, testing::Each(Not(testing::ContainsRegex("^[ \t\r]*(=|\\+|-|@|＝)"))));
  }
}

TEST_F(AcceptanceRecord, OneCauseIsShownOnce) {
  Fleet fleet;
  for (int number = 1; number <= 10; ++number) {
    const auto name = fmt::format("n{}", number);
    const auto message = fmt::format("the link runs at {} Gb/s", 100 + number);
    auto found =
        finding(codes::network_port_down, message).on_part({"adapter", fmt::format("mlx5_{}", number)});
    found.remedy = fmt::format("Reseat the cable of mlx5_{} in {}.", number, name);
    fleet.nodes.push_back(
        {.node = name,
         .verdict = Status::fail,
         .reason = message,
         .findings = {found},
         .change = NodeChange::drained(fmt::format("gpuvet: {}: {}", found.code, message))});
    fleet.pairs.push_back({.one = name, .other = "n1", .status = Status::fail, .reason = message});
  }
  conclude(fleet);
  for (const auto& view : {render_summary(fleet, false), render_html(fleet, folder())}) {
    EXPECT_EQ(occurrences_in(view, "the link runs at"), 1) << view;
    EXPECT_EQ(occurrences_in(view, "Reseat the cable"), 1);
    EXPECT_THAT(view, HasSubstr("n2 mlx5_2, n3 mlx5_3"));
    EXPECT_THAT(view, Not(HasSubstr("flags that work")));
  }
}

TEST_F(AcceptanceRecord, ACheckThatDidNotGetToRunIsNotCountedAsTested) {
  const Fleet fleet{
      .nodes = {summarise(
          {.verdict = Status::fail,
           .node = "n1",
           .gpus = {{.label = "gpu0"}},
           .checks =
               {{.name = "health.ecc/gpu0", .status = Status::pass},
                {.name = "nccl.all_reduce", .status = Status::skip, .blocked_by = "network.ports/mlx5_0"}},
           .findings = {finding(codes::network_port_down, "it is down").on_part({"adapter", "mlx5_0"})}})}};
  const auto page = render_html(fleet, folder());
  EXPECT_THAT(page, HasSubstr("<strong>nccl.all_reduce</strong>: not run"));
  EXPECT_THAT(page, Not(HasSubstr("<td>nccl</td>")));
  EXPECT_THAT(render_parts_csv(fleet), HasSubstr("n1,gpu,gpu0,inconclusive,"));
}

TEST_F(AcceptanceRecord, AFabricThatPassesInSpiteOfAFaultIsRefused) {
  auto fleet = deliver_healthy_nodes(folder() / "edited");
  fleet.fabric->verdict = Status::pass;
  write_reports(fleet, folder() / "edited");
  const auto merged = execute({program, "report", folder() / "edited", "--out", out()});
  EXPECT_EQ(merged.status, 3);
  EXPECT_THAT(merged.err, HasSubstr("its fabric says pass, but has a fault"));
}

TEST(FaultStories, TellOfEachFailureAndOfTheReplacement) {
  NodeRecord record;
  std::mt19937 random{1};  // NOLINT(bugprone-random-generator-seed)
  const auto slow = invented_delivery(3, 2, random);
  learn(record, look_of(slow), 100);
  learn(record, look_of(slow), 200);
  EXPECT_EQ(fault_stories_of(record).at(0).closed, "");
  learn(record, look_of(invented_delivery(4, 2, random)), 300);
  const FaultStory expected{.code = "performance.memory-bandwidth",
                            .message = slow.findings.at(0).message,
                            .label = "gpu1",
                            .serial = "1650000000301",
                            .first_seen = "1970-01-01T00:01:40Z",
                            .seen_again = {"1970-01-01T00:03:20Z"},
                            .closed = "1970-01-01T00:05:00Z",
                            .closed_by = "passed",
                            .replacement_serial = "1650000000401"};
  EXPECT_EQ(fault_stories_of(record), std::vector{expected});
}

}  // namespace
}  // namespace gpuvet::test
