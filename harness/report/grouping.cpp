#include "harness/report/grouping.hpp"

#include <fmt/ranges.h>

#include "harness/model/check_name.hpp"
#include "harness/model/figures.hpp"
#include "harness/report/wording.hpp"

namespace gpuvet {
namespace {

constexpr std::size_t most_other_parts_named = 12;

struct FindingOnNode {
  const NodeResult* node = nullptr;
  const Finding* found = nullptr;
};

std::string gist_of_remedy(const Finding& found, const std::string& node) {
  auto remedy = found.remedy;
  // A name without a digit might be any word.
  if (node.find_first_of("0123456789") != std::string::npos) {
    for (auto place = remedy.find(node); place != std::string::npos; place = remedy.find(node, place))
      remedy.erase(place, node.size());
  }
  return without_numbers(remedy) + found.waived + found.waived_until;
}

/// The first one's words, and the parts of the others.
Cause cause_of_findings(const std::vector<FindingOnNode>& alike) {
  Cause cause{*alike.front().found};
  for (const auto& one : alike) {
    if (cause.nodes.empty() || cause.nodes.back() != one.node->node) cause.nodes.push_back(one.node->node);
  }
  const bool is_of_one_node = cause.nodes.size() == 1;
  std::vector<std::string> others;
  for (const auto& [node, found] : alike | std::views::drop(1)) {
    const auto& subject = found->subject;
    auto label = subject.part ? subject.part->label : subject.gpu.value_or(Gpu{}).label;
    if (label.empty()) continue;
    if (subject.peer) label += " to " + subject.peer->label;
    if (subject.link) label += fmt::format(" link {}", *subject.link);
    if (!is_of_one_node) label.insert(0, node->node + " ");
    if (others.empty() || others.back() != label) others.push_back(label);
  }
  auto& message = cause.example.message;
  if (!is_of_one_node) {
    const auto part = describe_part(std::exchange(cause.example.subject, {}));
    message = fmt::format("on {}{}: {}", cause.nodes.front(), part.empty() ? "" : ", " + part, message);
  }
  if (others.empty()) return cause;
  const auto more = others.size() > most_other_parts_named
                        ? fmt::format(" and {} more", others.size() - most_other_parts_named)
                        : "";
  others.resize(std::min(others.size(), most_other_parts_named));
  message +=
      fmt::format("{} Also on {}{}.", message.ends_with('.') ? "" : ".", fmt::join(others, ", "), more);
  return cause;
}

std::vector<Cause> causes_on_nodes(const Fleet& fleet, Severity severity) {
  std::map<std::pair<std::string, std::string>, std::size_t> places;
  std::vector<std::vector<FindingOnNode>> groups;
  for (const auto& node : fleet.nodes) {
    for (const auto& found : node.findings) {
      if (found.severity != severity) continue;
      const auto [place, is_new] =
          places.try_emplace({found.code, gist_of_remedy(found, node.node)}, groups.size());
      if (is_new) groups.emplace_back();
      groups[place->second].push_back({&node, &found});
    }
  }
  return mapped(groups, cause_of_findings);
}

}  // namespace

std::vector<Mode> modes_in(const Report& report) {
  return distinct(mapped(report.checks, &CheckResult::mode));
}

std::vector<std::string> families_in(const Report& report) {
  auto families =
      distinct(mapped(report.checks, [](const CheckResult& check) { return family_of(check.name); }));
  const auto suites = distinct(mapped(families, suite_of));
  std::ranges::stable_sort(families, {},
                           [&](const auto& family) { return std::ranges::find(suites, suite_of(family)); });
  return families;
}

std::optional<Tally> tally_of(const Report& report, const std::string& family, Mode mode) {
  const auto checks = filtered(report.checks, [&](const CheckResult& check) {
    return check.mode == mode && family_of(check.name) == family;
  });
  for (const Status status : worst_first) {
    const auto count = count_with(checks, status);
    if (count == 0) continue;
    auto words = status == Status::fail ? "FAIL" : fmt::to_string(status);
    if (is_problem(status) && checks.size() > 1) words += fmt::format(" ({} of {})", count, checks.size());
    if (status == Status::pass && count < checks.size())
      words += fmt::format(" ({} skipped)", checks.size() - count);
    return Tally{status, words};
  }
  return std::nullopt;
}

std::vector<SpeedRange> speeds_on_host(const Report& report) {
  std::vector<Measurement> figures;
  for (const auto& check : report.checks) {
    if (check.mode == Mode::host) append(figures, peaks_of(check));
  }
  const auto title_of = [](const Measurement& figure) {
    return describe_figure(figure.name, figure.conditions);
  };
  return mapped(distinct(mapped(figures, title_of)), [&](const std::string& title) {
    const auto alike =
        filtered(figures, [&](const Measurement& figure) { return title_of(figure) == title; });
    const auto [slowest, fastest] = std::ranges::minmax(alike, {}, &Measurement::value);
    const auto low = describe_rate(slowest.value, "");
    const auto high = describe_rate(fastest.value, fastest.unit);
    return SpeedRange{title, high.starts_with(low) ? high : low + "to " + high,
                      slowest.judged_by.empty() ? "not judged" : slowest.judged_by};
  });
}

std::vector<std::string> unexplained_in(const Report& report) {
  const auto open = filtered(report.checks, [](const CheckResult& check) {
    return check.status != Status::pass && check.findings.empty() && check.blocked_by.empty();
  });
  return mapped(distinct(mapped(open, &CheckResult::reason)), [&](const std::string& reason) {
    const auto alike = filtered(open, [&](const CheckResult& check) { return check.reason == reason; });
    const auto others = alike.size() == 1 ? "" : fmt::format(" and {} more", alike.size() - 1);
    return fmt::format("{} {}{}: {}", alike.front().status, alike.front().name, others, reason);
  });
}

std::vector<Cause> causes_in(const Fleet& fleet) {
  std::vector<Cause> causes;
  for (const Severity severity : {Severity::error, Severity::warning}) {
    for (const auto& found : fleet.findings_of_fabric()) {
      if (found.severity == severity) causes.push_back({found});
    }
    append(causes, causes_on_nodes(fleet, severity));
  }
  return causes;
}

std::string without_numbers(const std::string& text) {
  auto rest = text;
  std::erase_if(rest, [](char letter) { return letter >= '0' && letter <= '9'; });
  return rest;
}

const Finding* finding_that_explains(const NodeResult& node) {
  return find_by(node.findings, true, [&](const Finding& found) {
    if (node.verdict == Status::fail) return found.severity == Severity::error;
    return node.is_left_open_by(found);
  });
}

std::vector<std::string> nodes_with_verdict(const Fleet& fleet, Status verdict) {
  std::vector<std::string> names;
  for (const auto& node : fleet.nodes) {
    if (node.verdict == verdict) names.push_back(node.node);
  }
  return names;
}

bool has_container_flags(const Fleet& fleet) {
  return has(fleet.nodes, true,
             [](const NodeResult& node) { return node.flag_to_use || !node.working_flags.empty(); });
}

}  // namespace gpuvet
