#include "harness/logs/dump_report.hpp"

#include <fmt/ranges.h>

#include "harness/judge/saved_node.hpp"
#include "harness/support/text.hpp"

namespace gpuvet {

void DumpReport::add(const Dump& dump, const std::string& file, std::uint64_t order) {
  const auto gpus = whole_gpus(dump.snapshot);
  const auto& driver = dump.snapshot.nvml.driver_version;
  auto verdict = judge_saved_node(dump.snapshot);
  auto check =
      verdict.note(fmt::format("nothing is wrong in what it shows of {}", counted(gpus.size(), "GPU")))
          .result();
  if (check.status != Status::fail && !dump.gaps.empty()) check.status = Status::inconclusive;
  if (!dump.gaps.empty())
    check.reason = dump.gaps.front() + (check.status == Status::fail ? "; " + check.reason : "");

  // Dumps without a label are told apart by where they stand.
  const auto place = dump.node.empty() ? fmt::format("{}:{}", file, dump.line) : dump.node;
  check.name = "dump.health";
  check.reason = printable(place + ": " + check.reason);
  const Evidence origin{
      file, static_cast<int>(std::min<std::uint64_t>(dump.line, INT32_MAX)),
      printable(fmt::format("a dump of {}, driver {:.40}", counted(gpus.size(), "GPU"), driver))};
  for (auto found : std::exchange(check.findings, {})) {
    found.subject.node = printable(dump.node.empty() && !checks_.empty() ? place : dump.node);
    found.quoting(origin);
    // What a GPU says of itself does not follow from anything in a log.
    if (found.severity == Severity::warning || check.status == Status::fail)
      sightings_.push_back(
          {found, found.severity == Severity::warning ? Weight::warning : Weight::root, "", order, order});
  }
  checks_.push_back(check);
  nodes_.push_back({printable(place), gpus.size(), kinds_of(gpus, &Gpu::name)});
  last_gpus_ = gpus;
  last_driver_ = driver;
  has_smi_dump_ = has_smi_dump_ || dump.format != Dump::Format::snapshot;
  is_simulated_ = is_simulated_ || dump.is_simulated;
}

void DumpReport::fill_in(Report& report) const {
  if (is_empty()) return;
  append(report.checks, checks_);
  report.checks.push_back(
      {.name = "dump.limits",
       .status = Status::skip,
       .reason = fmt::format("a dump cannot show wrong data, speeds or Xids{}; `gpuvet run` on the node does",
                             has_smi_dump_ ? ", nor NVLinks or a GPU that has left the bus" : "")});
  if (is_simulated_) report.simulated = "node";
  if (nodes_.size() > 1) return append(report.inventory, nodes_);
  report.gpus = last_gpus_;
  report.driver_version = last_driver_;
}

}  // namespace gpuvet
