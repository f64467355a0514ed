#include <fmt/ranges.h>

#include <map>

#include "harness/base/hostlist.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/model/modes.hpp"
#include "harness/report/fleet_wording.hpp"
#include "harness/report/grouping.hpp"
#include "harness/report/terminal.hpp"

namespace gpuvet {
namespace {

constexpr std::size_t most_fleet_entries = 30;
/// A longer hostlist pushes its own row out, rather than every row.
constexpr std::size_t widest_column = 32;

std::string flags_of(const std::vector<Mode>& modes) {
  return modes.empty() ? "-" : fmt::to_string(fmt::join(mapped(modes, option_of), " "));
}

std::string node_table(const Fleet& fleet) {
  using Row = std::vector<std::string>;
  Alike<Row> alike;
  for (const auto& node : fleet.nodes) {
    const bool has_gpus = node.gpu_count > 0;
    alike.add(
        {node.verdict == Status::fail ? "FAIL" : fmt::to_string(node.verdict),
         has_gpus ? fmt::format("{} x {}", node.gpu_count, node.gpu_model) : "-",
         has_gpus ? fmt::format("{} MiB", node.memory_mib) : "-", node.driver.empty() ? "-" : node.driver,
         flags_of(node.working_flags), node.flag_to_use ? flags_of({*node.flag_to_use}) : "-"},
        node.node);
  }
  std::vector<Row> rows{{"nodes", "verdict", "GPUs", "memory", "driver", "flags that work", "use"}};
  for (const auto& [cells, nodes] : alike.groups())
    append(rows.emplace_back(Row{compress_hostlist(nodes)}), cells);

  if (!has_container_flags(fleet)) {
    for (auto& row : rows) row.resize(row.size() - 2);
  }

  std::vector<std::size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], std::min(row[column].size(), widest_column));
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column)
      line += fmt::format("{:{}}  ", row[column], widths[column]);
    text += printable(trim(line)) + '\n';
  }
  return text;
}

std::string fleet_findings(const Fleet& fleet, bool colour) {
  const auto causes = causes_in(fleet);
  std::string text;
  for (const auto& [example, nodes] : causes | std::views::take(most_fleet_entries))
    text += render_finding(example, compress_hostlist(nodes), colour);
  if (causes.size() > most_fleet_entries)
    text += fmt::format("\nreport.html has {} more.\n", counted(causes.size() - most_fleet_entries, "cause"));
  return text;
}

std::string fleet_remarks(const Fleet& fleet) {
  Alike<std::string> alike;
  for (const auto& node : fleet.nodes) {
    if (node.verdict == Status::pass) continue;
    const auto* cause = finding_that_explains(node);
    if (cause == nullptr) {
      alike.add(fmt::format("{}: {}", node.verdict, node.reason), node.node);
    } else if (node.verdict != Status::fail) {
      alike.add(fmt::format("{}: because of {}", node.verdict, cause->code), node.node);
    }
  }
  for (const auto& odd : fleet.outliers)
    alike.add(fmt::format("differs: {} is {}, but most nodes with these GPUs have {}", odd.property,
                          odd.value, odd.usual),
              odd.node);
  for (const auto& node : fleet.nodes) {
    if (node.is_kept) alike.add("kept: not tested again, so the result is an earlier one", node.node);
    if (node.change.text.empty()) continue;
    // The reason of a drain repeats the finding's message.
    const auto* cause = finding_that_explains(node);
    const bool repeats = cause != nullptr && node.change.is_drain_for(*cause);
    alike.add(repeats ? "drained for " + cause->code : node.change.text, node.node);
  }
  std::string text;
  for (const auto& [remark, nodes] : alike.groups() | std::views::take(most_fleet_entries))
    text += wrap(compress_hostlist(nodes) + " " + remark, "");
  if (alike.groups().size() > most_fleet_entries) text += "report.json has more.\n";
  return text.empty() ? text : '\n' + text;
}

std::string pair_rates(const Fleet& fleet) {
  const auto rates =
      mapped(filtered(fleet.pairs, [](const PairTrial& pair) { return pair.busbw > 0; }), &PairTrial::busbw);
  if (rates.empty()) return {};
  return fmt::format("\nAll-reduce in {}: bus bandwidth {:.1f} to {:.1f} GB/s{}\n",
                     counted(rates.size(), "pair"), std::ranges::min(rates), std::ranges::max(rates),
                     rates.size() == 1 ? ", with no other pair to compare" : "");
}

std::string burn_in_and_fabric(const Fleet& fleet) {
  std::string text;
  if (fleet.burn_in) text += wrap("Burn-in: " + describe_burn_in(*fleet.burn_in), "");
  if (fleet.fabric) {
    text += wrap("Fabric: " + describe_fabric(*fleet.fabric), "");
    for (const auto& gap : fleet.fabric->not_tested) text += wrap("not tested: " + gap, "  ");
  }
  return text.empty() ? text : '\n' + text;
}

std::string hostlists(const Fleet& fleet) {
  std::string text = "\n";
  for (const auto& [verdict, heading] : verdicts_of_nodes) {
    const auto names = nodes_with_verdict(fleet, verdict);
    if (!names.empty()) text += printable(fmt::format("{}: {}", heading, compress_hostlist(names))) + '\n';
  }
  return text;
}

}  // namespace

std::string render_summary(const Fleet& fleet, bool colour) {
  const auto* where = fleet.is_simulated() ? " on SIMULATED nodes, not on real GPUs" : "";
  const auto changes = fleet.since_before
                           ? "\nSince --before, " + fleet.since_before->reason + "; report.html lists them.\n"
                           : "";
  return node_table(fleet) + fleet_findings(fleet, colour) + fleet_remarks(fleet) + pair_rates(fleet) +
         burn_in_and_fabric(fleet) + changes + hostlists(fleet) + '\n' +
         render_verdict(fleet.verdict, colour) + printable(fmt::format("{}: {}", where, fleet.reason)) + '\n';
}

}  // namespace gpuvet
