#include <fmt/format.h>

#include <map>

#include "harness/base/hostlist.hpp"
#include "harness/base/text.hpp"
#include "harness/report/terminal.hpp"

namespace gpuvet {

// A change that many nodes share, such as the driver's, stands once.
std::string render_summary(const Changes& changes, bool colour) {
  std::vector<std::string> lines;
  std::map<std::string, std::vector<std::string>> nodes;
  for (const auto& change : changes.changes) {
    const auto line =
        fmt::format("{:12} {}: {} -> {}", change.effect, change.subject, change.before, change.after);
    if (!nodes.contains(line)) lines.push_back(line);
    nodes[line].push_back(change.node);
  }
  std::string text;
  for (const auto& line : lines)
    text += printable(fmt::format("{} [{}]", line, compress_hostlist(nodes.at(line)))) + '\n';
  return fmt::format("{}{}{}{}: {}\n", text, text.empty() ? "" : "\n",
                     render_verdict(changes.verdict, colour),
                     changes.is_simulated ? " on SIMULATED nodes, not on real GPUs" : "", changes.reason);
}

}  // namespace gpuvet
