#include "harness/diagnose/logs/matches.hpp"

#include <climits>

#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/diagnose/logs/line_source.hpp"

namespace gpuvet {
namespace {

constexpr std::size_t longest_quotation = 400;
constexpr std::size_t quotations_per_match = 2;
/// Further nodes are not told apart.
constexpr std::size_t most_matches = 5000;

}  // namespace

Evidence LogLine::quote(std::size_t focus) const {
  const auto start =
      focus < longest_quotation / 2 || text.size() <= longest_quotation ? 0 : focus - (longest_quotation / 4);
  return {file, static_cast<int>(std::min<std::uint64_t>(number, INT_MAX)),
          (start > 0 ? "…" : "") + trim(printable(text.substr(start, longest_quotation))) +
              (start + longest_quotation < text.size() ? "…" : "")};
}

void LogMatches::add(Finding found, Weight weight, const LogLine& line, std::size_t focus,
                     const LogRule* rule) {
  auto& subject = found.subject;
  const auto start = line.text.substr(0, 2 * longest_quotation);
  if (subject.node.empty()) subject.node = node_of_line(start);
  subject.node = printable(subject.node.substr(0, longest_quotation));
  const auto key = [&] {
    return std::array{found.code, found.message, subject.node, subject.gpu ? subject.gpu->pci : ""};
  };
  if (by_subject_.size() >= most_matches && !by_subject_.contains(key())) subject = {};

  const auto rank = subject.rank = rank_of_line(start);
  auto& match = by_subject_.try_emplace(key(), LogMatch{found, weight, rule, line.order}).first->second;
  match.last_order = line.order;
  if (rank) match.ranks.insert(*rank);
  if (match.finding.evidence.size() < quotations_per_match) match.finding.quoting(line.quote(focus));
}

std::vector<LogMatch> LogMatches::all() const {
  return mapped(by_subject_, [](const auto& entry) { return entry.second; });
}

}  // namespace gpuvet
