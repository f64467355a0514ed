#include "harness/record/drain_limit.hpp"

#include <cmath>

#include "harness/model/catalogue.hpp"
#include "harness/record/drain_reason.hpp"

namespace gpuvet {
namespace {

/// Nodes outside all partitions count as one more.
std::vector<std::string> partitions_to_count(const SlurmNode& node) {
  return node.partitions.empty() ? std::vector<std::string>{"(none)"} : node.partitions;
}

/// Empty unless gpuvet took the node out of service.
std::string code_of_drain(const SlurmNode& node) {
  if (!is_drained_or_held(node) || node.is("MAINTENANCE")) return {};
  const auto texts = parse_drain_reason(node.reason).texts;
  return !texts.empty() && node.reason.starts_with(texts.front().text) ? texts.front().codes.front() : "";
}

}  // namespace

std::size_t most_drained(std::size_t nodes, double percent) {
  return std::max<std::size_t>(
      1, static_cast<std::size_t>(std::floor(percent * static_cast<double>(nodes) / 100)));
}

bool is_reported_by_driver(const Fault& fault) {
  // Without a part, it is a count that a rule asks for.
  if (fault.code == codes::hardware_gpu_missing) return !fault.part.kind.empty();
  return is_one_of(fault.code, {codes::hardware_fallen_off_bus, codes::hardware_reset_required,
                                codes::hardware_ecc_uncorrectable, codes::hardware_row_remap});
}

void DrainCounts::count(const SlurmNode& node, int step) {
  const auto code = code_of_drain(node);
  for (const auto& name : partitions_to_count(node)) {
    partitions_[name].nodes += step;
    if (!code.empty()) partitions_[name].drained_by_code[code] += step;
  }
}

std::optional<std::string> DrainCounts::why_no_room(const SlurmNode& node, const Fault& fault,
                                                    double max_percent) const {
  if (is_reported_by_driver(fault) || node.is("MAINTENANCE")) return std::nullopt;
  const int own = code_of_drain(node) == fault.code ? 1 : 0;
  for (const auto& name : partitions_to_count(node)) {
    const auto partition = partitions_.find(name);
    if (partition == partitions_.end()) continue;
    const auto& [nodes, drained_by_code] = partition->second;
    const int others = (drained_by_code.contains(fault.code) ? drained_by_code.at(fault.code) : 0) - own;
    if (std::cmp_greater_equal(others, most_drained(static_cast<std::size_t>(nodes), max_percent)))
      return fmt::format(
          "gpuvet has drained {} of the {} nodes of partition {} for {}, and max_drained_percent is {:g}",
          others, nodes, name, fault.code, max_percent);
  }
  return std::nullopt;
}

}  // namespace gpuvet
