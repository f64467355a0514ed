#include <fmt/ranges.h>

#include "harness/base/hostlist.hpp"
#include "harness/base/text.hpp"
#include "harness/model/modes.hpp"
#include "harness/report/files.hpp"
#include "harness/report/grouping.hpp"
#include "harness/report/page.hpp"

extern "C" const char gpuvet_fleet_script[];

namespace gpuvet {
namespace {

std::string as_url_step(const std::string& name) {
  std::string step;
  for (const char letter : name) {
    const auto byte = static_cast<unsigned char>(letter);
    step += std::isalnum(byte) != 0 || letter == '-' ? std::string{letter} : fmt::format("%{:02X}", byte);
  }
  return step;
}

void add_causes(Element body, const Fleet& fleet) {
  const auto causes = causes_in(fleet);
  if (causes.empty()) return;
  auto section = body.add_section("findings", "Findings by cause");
  for (const auto& [example, nodes] : causes)
    section.add_finding(example,
                        fmt::format("{}: {}", counted(nodes.size(), "node"), compress_hostlist(nodes)));
}

void add_grid(Element body, const Fleet& fleet) {
  auto section = body.add_section("overview", "Nodes");
  // The script shows it.
  auto filter = section.add("div").set("id", "filter").set("hidden", "");
  filter.add("label", "Show")
      .add("input")
      .set("id", "words")
      .set("type", "search")
      .set("placeholder", "node, finding, driver");
  auto verdicts = filter.add("label", "Verdict").add("select").set("id", "verdict");
  for (const char* verdict : {"all", "fail", "inconclusive", "pass", "skip"}) verdicts.add("option", verdict);
  filter.add("output").set("id", "shown");
  auto grid = section.add("div").set("id", "grid");
  for (int place = 0; const auto& node : fleet.nodes) {
    grid.add("a", node.verdict, node.node)
        .set("href", fmt::format("#node-{}", place++))
        .set("title", fmt::format("{}: {}", node.node, node.reason));
  }
}

void add_outliers(Element body, const Fleet& fleet) {
  if (fleet.outliers.empty()) return;
  auto table = body.add_section("outliers", "Odd ones out")
                   .add_table({"node", "differs in", "its own", "usual with these GPUs"});
  for (const auto& odd : fleet.outliers)
    table.add_row({odd.node, odd.property, odd.value, odd.usual}).set("data-node", odd.node);
}

void add_changes(Element body, const Fleet& fleet) {
  if (!fleet.since_before) return;
  auto section = body.add_section("changes", "Before and after");
  section.add("p", fleet.since_before->verdict, fleet.since_before->reason);
  if (fleet.since_before->changes.empty()) return;
  auto table = section.add_table({"effect", "node", "what", "before", "after"});
  for (const auto& change : fleet.since_before->changes) {
    constexpr std::array marks{Status::fail, Status::inconclusive, Status::pass, Status::skip};
    auto row = table.add("tr").set("data-node", change.node);
    row.add("td", marks.at(static_cast<std::size_t>(change.effect)), format_as(change.effect));
    for (const auto& cell : {change.node, change.subject, change.before, change.after}) row.add("td", cell);
  }
}

void add_trials(Element body, const Fleet& fleet) {
  if (fleet.pairs.empty()) return;
  auto table = body.add_section("pairs", "All-reduce between nodes")
                   .add_table({"node", "partner", "status", "transport", "result"});
  for (const auto& trial : fleet.pairs) {
    auto row = table.add_row({trial.one, trial.other});
    row.add("td", trial.status, format_as(trial.status));
    row.add("td", trial.transport);
    row.add("td", trial.status == Status::pass ? fmt::format("{:.1f} GB/s", trial.busbw) : trial.reason);
  }
}

void add_nodes(Element body, const Fleet& fleet, const fs::path& folder) {
  auto table =
      body.add_section("nodes", "Each node").add_table({"node", "verdict", "why", "GPUs", "driver", "use"});
  for (int place = 0; const auto& node : fleet.nodes) {
    auto row = table.add("tr").set("id", fmt::format("node-{}", place++));
    const auto own = folder_of_node(folder, node.node);
    if (path_exists(own / html_file_name)) {
      row.add("td")
          .add("a", node.node)
          .set("href", fmt::format("nodes/{}/{}", as_url_step(own.filename()), html_file_name));
    } else {
      row.add("td", node.node);
    }
    auto verdict = row.add("td", node.verdict, format_as(node.verdict));
    if (node.is_kept) verdict.say(", kept from " + node.started.substr(0, node.started.find('T')));
    auto why = distinct(mapped(node.findings, &Finding::code));
    if (node.verdict != Status::pass) why.insert(why.begin(), node.reason);
    if (!node.change.empty()) why.push_back(node.change);
    row.add("td", fmt::to_string(fmt::join(why, "; ")));
    row.add("td", node.gpu_count == 0 ? "" : fmt::format("{} × {}", node.gpu_count, node.gpu_model));
    row.add("td", node.driver);
    row.add("td", node.flag_to_use ? option_of(*node.flag_to_use) : "");
  }
}

}  // namespace

std::string render_html(const Fleet& fleet, const fs::path& folder) {
  const Page page{counted(fleet.nodes.size(), "node"), fleet.verdict, fleet.reason,
                  fleet.is_simulated() || (fleet.since_before && fleet.since_before->is_simulated)};
  for (const auto add : {add_causes, add_grid, add_outliers, add_changes, add_trials})
    add(page.body(), fleet);
  add_nodes(page.body(), fleet, folder);
  return page.html(static_cast<const char*>(gpuvet_fleet_script));
}

}  // namespace gpuvet
