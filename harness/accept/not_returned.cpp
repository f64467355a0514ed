#include "harness/accept/not_returned.hpp"

#include <fmt/format.h>

#include <map>

#include "harness/accept/maintenance.hpp"
#include "harness/base/hostlist.hpp"
#include "harness/base/ranges.hpp"

namespace gpuvet {

std::vector<std::string> why_not_returned(const std::vector<NodeResult>& results,
                                          const AcceptOptions& options, NodeControl& nodes,
                                          ReservationControl& reservations) {
  const auto in_slurm = nodes.nodes("");
  const auto reserved = reservations_by_node(reservations, options.is_retest ? "" : options.reservation);
  std::map<std::string, std::vector<std::string>> by_cause;
  for (const auto& result : results) {
    const auto node = in_slurm.find(result.node);
    if (node == in_slurm.end()) continue;
    const bool is_out = node->second.is_out_of_service();
    std::string cause;
    if (result.verdict == Status::skip && options.is_retest && is_out) {
      cause = "has no NVIDIA GPU to test, so it stays out of service; resume it with scontrol";
    } else if (result.verdict == Status::pass && is_out) {
      cause = "passed, but has left service since: " + node->second.describe_state();
    } else if (result.verdict == Status::pass && reserved.contains(result.node)) {
      cause = fmt::format("passed, but is still in the reservation {}", reserved.at(result.node));
    }
    if (!cause.empty()) by_cause[cause].push_back(result.node);
  }
  return mapped(by_cause,
                [](const auto& entry) { return compress_hostlist(entry.second) + " " + entry.first; });
}

}  // namespace gpuvet
