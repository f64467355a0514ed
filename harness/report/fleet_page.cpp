#include <fmt/ranges.h>

#include "harness/base/hostlist.hpp"
#include "harness/base/text.hpp"
#include "harness/model/modes.hpp"
#include "harness/report/files.hpp"
#include "harness/report/fleet_sections.hpp"
#include "harness/report/fleet_wording.hpp"
#include "harness/report/grouping.hpp"
#include "harness/report/terminal.hpp"

extern "C" const char gpuvet_fleet_script[];
extern "C" const char gpuvet_fleet_style[];

namespace gpuvet {
namespace {

/// In a larger fleet, the table shows a node without a finding only when the reader asks for it.
constexpr std::size_t most_quiet_rows = 40;

constexpr std::string_view simulated_on_every_sheet =
    "@page { @top-center { content: 'SIMULATED: nothing here was measured on a real GPU.'; "
    "font: bold 8pt system-ui, sans-serif; color: #855600; } }\n";

std::string as_url_step(const std::string& name) {
  std::string step;
  for (const char letter : name) {
    const auto byte = static_cast<unsigned char>(letter);
    step += std::isalnum(byte) != 0 || letter == '-' ? std::string{letter} : fmt::format("%{:02X}", byte);
  }
  return step;
}

void add_tally(Element header, const Fleet& fleet) {
  auto tally = header.add("p").set("id", "tally");
  tally.add("strong", fleet.verdict, render_verdict(fleet.verdict, false));
  for (const auto& [verdict, word] : verdicts_of_nodes) {
    if (const auto count = std::ranges::count(fleet.nodes, verdict, &NodeResult::verdict); count > 0)
      tally.say(" ").add("span", verdict, fmt::format("{} {}", count, word));
  }
}

void add_causes(Element body, const Fleet& fleet) {
  const auto causes = causes_in(fleet);
  if (causes.empty()) return;
  auto section = body.add_section("findings", "Findings by cause");
  for (const auto& [example, nodes] : causes | std::views::take(most_rows_on_page)) {
    section.add_finding(
        example, nodes.empty() ? "the fabric"
                               : fmt::format("{}: {}", counted(nodes.size(), "node"), describe_nodes(nodes)));
  }
  add_note_on_cut_rows(section, causes.size());
}

void add_outliers(Element body, const Fleet& fleet) {
  if (fleet.outliers.empty()) return;
  Alike<std::array<std::string, 3>> alike;
  for (const auto& odd : fleet.outliers) alike.add({odd.property, odd.value, odd.usual}, odd.node);
  auto table = body.add_section("outliers", "Nodes that differ")
                   .add_table({"nodes", "differ in", "their own", "usual with these GPUs"});
  for (const auto& [difference, nodes] : alike.groups()) {
    auto row = table.add_row({describe_nodes(nodes), difference[0], difference[1], difference[2]});
    if (nodes.size() == 1) row.set("data-node", nodes.front());
  }
}

void add_changes(Element body, const Fleet& fleet) {
  if (!fleet.since_before) return;
  auto section = body.add_section("changes", "Before and after");
  section.add("p", fleet.since_before->verdict, fleet.since_before->reason);
  if (fleet.since_before->changes.empty()) return;
  auto table = section.add_table({"effect", "node", "what", "before", "after"});
  for (const auto& change : fleet.since_before->changes | std::views::take(most_rows_on_page)) {
    constexpr std::array marks{Status::fail, Status::inconclusive, Status::pass, Status::skip};
    auto row = table.add("tr").set("data-node", change.node);
    row.add("td", marks.at(static_cast<std::size_t>(change.effect)), format_as(change.effect));
    for (const auto& cell : {change.node, change.subject, change.before, change.after}) row.add("td", cell);
  }
  if (fleet.since_before->changes.size() > most_rows_on_page)
    section.add("p", "These are the worst. `gpuvet compare --json` lists all.").set("class", "aside");
}

/// The sections above have the findings' messages, and the reasons of the nodes without a result.
std::string remarks_on_node(const NodeResult& node) {
  auto remarks = distinct(mapped(node.findings, &Finding::code));
  if (node.verdict == Status::fail && finding_that_explains(node) == nullptr)
    remarks.insert(remarks.begin(), node.reason);
  if (has(node.faults, false, [](const FaultStory& story) { return story.closed.empty(); }))
    remarks.emplace_back("had a fault earlier");
  // A drain's reason repeats the finding.
  if (!node.change.text.empty()) remarks.push_back(node.change.is_drain() ? "drained" : node.change.text);
  return fmt::to_string(fmt::join(remarks, "; "));
}

void add_link_to_node(Element cell, const NodeResult& node, const fs::path& folder) {
  const auto own = folder_of_node(folder, node.node);
  if (path_exists(own / html_file_name)) {
    cell.add("a", node.node)
        .set("href", fmt::format("nodes/{}/{}", as_url_step(own.filename()), html_file_name));
  } else {
    cell.say(node.node);
  }
}

void add_nodes(Element body, const Fleet& fleet, const fs::path& folder) {
  auto section = body.add_section("nodes", "Each node");
  for (const auto& [verdict, word] : verdicts_of_nodes) {
    const auto names = nodes_with_verdict(fleet, verdict);
    if (names.empty()) continue;
    auto line = section.add("p");
    line.add("span", verdict, word);
    line.say(": " + compress_hostlist(names));
  }
  const bool has_flags = has_container_flags(fleet);
  std::vector<std::string> headings{"node", "verdict", "remarks", "GPUs", "driver"};
  if (has_flags) headings.emplace_back("use");
  auto table = section.add_table(headings);
  std::size_t unfolded = 0;
  for (int place = 0; const auto& node : fleet.nodes) {
    const auto remarks = remarks_on_node(node);
    const bool is_quiet = !is_problem(node.verdict) && node.findings.empty() && node.faults.empty();
    auto row = table.add("tr").set("id", fmt::format("node-{}", place++));
    if ((is_quiet && fleet.nodes.size() > most_quiet_rows) || unfolded == most_rows_on_page) {
      row.set("class", "folded");
    } else {
      ++unfolded;
    }
    add_link_to_node(row.add("td"), node, folder);
    auto verdict = row.add("td", node.verdict, format_as(node.verdict));
    if (node.is_kept) verdict.say(", kept from " + node.started.substr(0, node.started.find('T')));
    row.add("td", remarks);
    row.add("td", node.gpu_count == 0 ? "" : fmt::format("{} × {}", node.gpu_count, node.gpu_model));
    row.add("td", node.driver);
    if (has_flags) row.add("td", node.flag_to_use ? option_of(*node.flag_to_use) : "");
  }
  if (unfolded == fleet.nodes.size()) return;
  auto note = section
                  .add("p", fmt::format("The table leaves out {}. parts.csv has them all.",
                                        counted(fleet.nodes.size() - unfolded, "node")))
                  .set("class", "aside");
  note.add("span", " To see a node's row, click on its tile or use the filter.").set("class", "on-screen");
}

void add_signatures(Element body, const Fleet& fleet) {
  auto section = body.add_section("signatures", "Signatures");
  section.add("p",
              fmt::format("The result is {}: {}.", render_verdict(fleet.verdict, false), headline_of(fleet)));
  // This sheet may be filed alone.
  auto latest = fleet.burn_in ? fleet.burn_in->ended : "";
  for (const auto& node : fleet.nodes) latest = std::max(latest, node.started);
  section.add(
      "p", fmt::format("Nodes: {}.{}", describe_nodes(mapped(fleet.nodes, &NodeResult::node)),
                       latest.empty() ? "" : " Last test of a node: " + describe_moment(latest) + " UTC."));
  if (fleet.is_simulated())
    section.add("p").add("strong", "These nodes are SIMULATED. This page accepts no real hardware.");
  auto decision = section.add("p").set("id", "decision");
  for (const char* choice : {"Accepted", "Accepted once the findings are fixed", "Not accepted"})
    decision.add("span", choice);
  auto table = section.add_table({"", "name", "date", "signature"});
  for (const char* role : {"Tested by", "For the supplier", "For the site"})
    table.add_row({role, "", "", ""});
}

}  // namespace

void add_note_on_cut_rows(Element section, std::size_t rows, std::size_t shown) {
  if (rows > shown)
    section.add("p", fmt::format("report.json has {} more.", rows - shown)).set("class", "aside");
}

std::string render_html(const Fleet& fleet, const fs::path& folder) {
  const bool is_simulated = fleet.is_simulated() || (fleet.since_before && fleet.since_before->is_simulated);
  const Page page{"Acceptance record", headline_of(fleet), is_simulated};
  add_tally(page.header(), fleet);
  for (const auto add : {add_causes, add_test_facts, add_what_was_not_tested, add_cluster_picture,
                         add_outliers, add_changes, add_fault_stories, add_burn_in_charts, add_network_trials,
                         add_speed_distributions, add_checks_that_ran})
    add(page.body(), fleet);
  add_nodes(page.body(), fleet, folder);
  add_signatures(page.body(), fleet);
  return page.html(static_cast<const char*>(gpuvet_fleet_script),
                   fmt::format("{}{}", static_cast<const char*>(gpuvet_fleet_style),
                               is_simulated ? simulated_on_every_sheet : ""));
}

}  // namespace gpuvet
