#include "harness/diagnose/logs/rules.hpp"

#include <toml++/toml.h>

#include <map>

#include "harness/model/catalogue.hpp"

extern "C" const char gpuvet_log_rules[];

namespace gpuvet {
namespace {

LogRule rule_in(const toml::table& table) {
  const auto text = [&](const char* key) { return table[key].value_or(std::string{}); };
  LogRule rule{.pattern = text("pattern"), .unless = text("unless"), .source = text("source")};
  for (const auto& example : *table.at("examples").as_array())
    rule.examples.push_back(example.value_or(std::string{}));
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
