#include "harness/diagnose/logs/rules.hpp"

#include <fmt/ranges.h>
#include "harness/base/ranges.hpp"

#include <toml++/toml.h>

#include <map>

#include "harness/model/catalogue.hpp"

extern "C" const char gpuvet_log_rules[];

namespace gpuvet {
namespace {

/// As programs print an error of CUDA's that they do not put into words.
std::string pattern_for_cuda_errors(const toml::array& errors) {
  const auto numbers = mapped(errors, [](const toml::node& number) { return number.value_or(0); });
  // In groups of their own, since RE2 would otherwise split off their common start, and leave none long
  // enough.
  constexpr std::string_view callers =
      "(cuda error)|(cuda failure)|(cuda driver error)|(cuda driver failure)|(cuda runtime error)|(cuda api "
      "error)|"
      "(cudaError_t)|(CUresult)|(cuda_error)|(cuda_result)|(cudaGetDeviceCount)|(Call to cuInit)|(cuInit "
      "returned)|"
      "(cuInit failed)|(cuInit err)";
  constexpr std::string_view fillers =
      "returned|failed|with|results|in|error|code|no|number|status|result|UNKNOWN_CUDA_ERROR|UNKNOWN";
  return fmt::format(
      R"((?:{0})(?:\W{{1,3}}(?:{1}))*\W{{1,4}}(?:{2})(?:$|[^\w.]|\.(?:$|\D))|\[(?:{2})\] Call to cuInit)",
      callers, fillers, fmt::join(numbers, "|"));
}

LogRule rule_in(const toml::table& table) {
  const auto text = [&](const char* key) { return table[key].value_or(std::string{}); };
  LogRule rule{.pattern = text("pattern"),
               .unless = text("unless"),
               .needs_wish_for_gpu = table["needs_wish_for_gpu"].value_or(false),
               .source = text("source")};
  for (const auto& example : *table.at("examples").as_array())
    rule.examples.push_back(example.value_or(std::string{}));
  if (const auto* errors = table["cuda_errors"].as_array())
    rule.pattern += "|" + pattern_for_cuda_errors(*errors);
  if (const auto* others = table["only_with"].as_array())
    rule.only_with = mapped(*others, [](const toml::node& code) { return code.value_or(std::string{}); });
  if (text("code").empty()) return rule;

  using enum Weight;
  rule.weight = std::map<std::string, Weight>{{"root", root},   {"cause", cause}, {"symptom", symptom},
                                              {"vague", vague}, {"echo", echo},   {"warning", warning}}
                    .at(text("weight"));
  auto& found = rule.finding.emplace(finding(finding_type(text("code")), text("says")));
  if (rule.weight == warning) found.severity = Severity::warning;
  if (!text("remedy").empty()) found.remedy = text("remedy");
  for (int action = 0; action <= static_cast<int>(Action::repair); ++action) {
    if (format_as(static_cast<Action>(action)) == text("action")) found.action = static_cast<Action>(action);
  }
  return rule;
}

}  // namespace

const std::vector<LogRule>& log_rules() {
  static const auto rules = [] {
    const auto file = toml::parse(gpuvet_log_rules);
    std::vector<LogRule> all;
    for (const auto& entry : *file.at("rule").as_array()) all.push_back(rule_in(*entry.as_table()));
    return all;
  }();
  return rules;
}

}  // namespace gpuvet
