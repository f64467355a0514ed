#include "harness/results/tickets.hpp"

#include "harness/base/text.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/judge/verdict.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/check_name.hpp"
#include "harness/report/files.hpp"
#include "harness/report/read.hpp"
#include "harness/report/ticket.hpp"
#include "harness/results/sources.hpp"

namespace gpuvet {
namespace {

/// Enough for a median of the nodes, and for a second partner in pairs.
constexpr std::size_t most_nodes_beside = 5;

std::vector<std::string> nodes_like(const NodeResult& faulty, const std::vector<StoredNode>& nodes) {
  std::vector<std::string> names;
  for (const auto& node : nodes) {
    const NodeResult& other = node.summary;
    const bool is_alike = other.gpu_model == faulty.gpu_model && other.gpu_count == faulty.gpu_count;
    if (is_alike && other.verdict == Status::pass && other.node != faulty.node && !has(names, other.node))
      names.push_back(other.node);
    if (names.size() == most_nodes_beside) break;
  }
  return names;
}

bool is_from_pairs(const Finding& found) {
  if (!found.found_by.empty()) return found.found_by == check_names::nccl_between_nodes;
  // Comparing the nodes' own runs finds only slow parts.
  return !is_in_layer_of(found.code, codes::performance_compute) ||
         found.code == codes::performance_nccl_bandwidth;
}

std::string ticket_of_node(const StoredNode& node, const std::vector<StoredNode>& all) {
  const NodeResult& summary = node.summary;
  auto report =
      node.run().value_or(Report{.node = summary.node,
                                 .simulated = summary.simulated ? std::optional{summary.node} : std::nullopt,
                                 .started = summary.started,
                                 .driver_version = summary.driver});
  // A fleet's report may blame a node whose own run passed.
  const auto own = std::exchange(report.findings, summary.findings);
  const auto in_own_run = [&](const Finding& found) {
    return find_by(own, true, [&](const Finding& other) { return is_same_finding(found, other); });
  };
  for (auto& found : report.findings) {
    if (const auto* same = in_own_run(found); same != nullptr && found.found_by.empty())
      found.found_by = same->found_by;
  }
  return render_ticket(report, [&](const Finding& found) {
    const bool is_from_fleet =
        in_own_run(found) == nullptr && (found.found_by.empty() || is_from_pairs(found));
    return OtherNodes{
        .names = nodes_like(summary, all), .found_it = is_from_fleet, .in_pairs = is_from_pairs(found)};
  });
}

[[noreturn]] void refuse_ticket(const fs::path& source, const std::vector<StoredNode>& nodes) {
  const auto message = fmt::format(
      "'{}' shows no fault that a vendor must repair, so there is nothing to tell a vendor", source.string());
  for (const auto& node : nodes) {
    if (const auto* found = find_by(node.summary.findings, Severity::error, &Finding::severity))
      throw UsageError{
          fmt::format("{}. For {} on {}: {}", message, found->code, node.summary.node, found->remedy)};
  }
  throw UsageError{message};
}

std::string name_of_folder(const fs::path& folder) {
  return (fs::absolute(folder) / "").lexically_normal().parent_path().filename().string();
}

/// For a folder DIR/nodes/NAME, the nodes of DIR's report. Only that knows what the pairs, the other nodes or
/// the prolog have shown of the node.
std::vector<StoredNode> fleet_around(const fs::path& folder) {
  std::error_code error;
  if (!fs::is_directory(folder, error) || name_of_folder(folder / "..") != "nodes") return {};
  const auto file = (fs::absolute(folder) / ".." / ".." / json_file_name).lexically_normal();
  const auto fleet = report_if_readable<Fleet>(file);
  return fleet ? nodes_of(*fleet, file) : std::vector<StoredNode>{};
}

}  // namespace

std::vector<std::string> tickets_for(const fs::path& source) {
  auto nodes = fleet_around(source);
  const auto name = name_of_folder(source);
  const bool is_of_fleet = has(nodes, name, [](const StoredNode& node) { return node.summary.node; });
  if (!is_of_fleet) nodes = nodes_in(source);
  std::vector<StoredNode> named;
  for (auto& node : nodes) {
    if (is_of_fleet && node.summary.node != name) continue;
    node.reconcile();
    named.push_back(node);
  }
  std::vector<std::string> tickets;
  for (const auto& node : named) {
    if (!faults_for_vendor({.findings = node.summary.findings}).empty())
      tickets.push_back(ticket_of_node(node, nodes));
  }
  if (tickets.empty()) refuse_ticket(source, named);
  return tickets;
}

}  // namespace gpuvet
