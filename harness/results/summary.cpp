#include "harness/results/summary.hpp"

#include "harness/judge/visibility.hpp"

#include <fmt/ranges.h>

#include <map>
#include <set>

#include "harness/base/hostlist.hpp"
#include "harness/base/process/signals.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/model/figures.hpp"
#include "harness/results/node_details.hpp"
#include "harness/results/speeds.hpp"

namespace gpuvet {
namespace {

/// Only a majority makes the others odd.
void find_outliers(const std::vector<const NodeResult*>& alike, const std::string& property,
                   const std::function<std::string(const NodeResult&)>& value_of,
                   std::vector<Outlier>& outliers) {
  std::map<std::string, std::size_t> counts;
  for (const auto* node : alike) ++counts[value_of(*node)];
  const auto& [usual, count] =
      *std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
  if (2 * count <= alike.size() || usual.empty()) return;
  for (const auto* node : alike) {
    if (const auto value = value_of(*node); value != usual && !value.empty())
      outliers.push_back({node->node, property, value, usual});
  }
}

}  // namespace

NodeResult summarise(const Report& report) {
  NodeResult node{.node = report.node,
                  .verdict = report.verdict,
                  .reason = report.reason,
                  .simulated = report.simulated.has_value(),
                  .job = report.job,
                  .started = report.started,
                  .seconds = report.seconds,
                  .gpu_model = kinds_of(report.gpus, &Gpu::name),
                  .vbios = kinds_of(report.gpus, &Gpu::vbios),
                  .driver = report.driver_version,
                  .gpu_count = distinct(mapped(report.gpus, &Gpu::uuid)).size(),
                  .findings = report.findings,
                  .speeds = peaks_of(typical_speeds(report))};
  node.details = std::make_shared<NodeDetails>(details_of(report));
  // Under MIG, a GPU's memory is that of its instances together.
  std::map<std::string, std::uint64_t> memory_by_gpu;
  for (const auto& gpu : report.gpus) memory_by_gpu[gpu.uuid] += gpu.memory_bytes;
  if (!report.gpus.empty())
    node.memory_mib =
        std::ranges::min(mapped(memory_by_gpu, [](const auto& entry) { return entry.second; })) >> 20U;
  if (const auto& advice = report.recommendation) {
    node.working_flags = advice->working;
    node.flag_to_use = advice->flag;
  }
  if (const auto* open = find_by(report.checks, Status::inconclusive, &CheckResult::status);
      open != nullptr && node.verdict == Status::inconclusive && !report.interrupted_by)
    node.set_left_open_by(*open);
  return node;
}

void conclude(Fleet& fleet) {
  std::ranges::sort(fleet.nodes, precedes_by_number, &NodeResult::node);
  fail_slow_nodes(fleet.nodes);
  std::map<std::string, std::vector<const NodeResult*>> by_model;
  std::map<Status, std::size_t> counts;
  for (const auto& node : fleet.nodes) {
    ++counts[node.verdict];
    if (node.gpu_count > 0) by_model[node.gpu_model].push_back(&node);
  }
  fleet.outliers.clear();
  for (const auto& [model, alike] : by_model) {
    find_outliers(alike, "driver", &NodeResult::driver, fleet.outliers);
    find_outliers(alike, "vbios", &NodeResult::vbios, fleet.outliers);
    find_outliers(
        alike, "gpu_count", [](const NodeResult& node) { return std::to_string(node.gpu_count); },
        fleet.outliers);
  }

  const bool is_open = fleet.interrupted_by || counts[Status::inconclusive] > 0 || counts[Status::pass] == 0;
  fleet.verdict = is_open ? Status::inconclusive : Status::pass;
  if (counts[Status::fail] > 0) fleet.verdict = Status::fail;
  fleet.reason =
      fmt::format("{}{} passed, {} failed, {} inconclusive, {} skipped",
                  fleet.interrupted_by ? "interrupted by " + signal_name(*fleet.interrupted_by) + "; " : "",
                  counted(counts[Status::pass], "node"), counts[Status::fail], counts[Status::inconclusive],
                  counts[Status::skip]);
  if (!fleet.fabric || !is_problem(fleet.fabric->verdict)) return;
  fleet.verdict = std::ranges::max(fleet.verdict, fleet.fabric->verdict, {}, badness_of);
  fleet.reason +=
      fleet.fabric->verdict == Status::fail ? "; the fabric failed" : "; the fabric is inconclusive";
}

int amd_gpus_in(const Report& report) {
  for (const auto& check : report.checks) {
    if (const auto* count = find_by(check.measurements, amd_gpus_figure, &Measurement::name))
      return static_cast<int>(count->value);
  }
  return 0;
}

}  // namespace gpuvet
