#include "harness/model/site_rules.hpp"

namespace gpuvet {

NodeRules SiteRules::for_node(const std::string& node) const {
  const auto short_name = node.substr(0, node.find('.'));
  const auto applies = [&](const auto& table) {
    return !table.hosts || table.hosts->contains(node) || table.hosts->contains(short_name);
  };
  NodeRules rules;
  auto merged = Message::object();
  for (const auto& table : requirements) {
    if (applies(table)) merged.update(table.rule);
  }
  merged.get_to(rules.requirements);
  for (const auto& table : waivers) {
    if (applies(table)) rules.waivers.push_back(table.rule);
  }
  for (const auto& table : commands) {
    if (!applies(table)) continue;
    std::erase_if(rules.commands,
                  [&](const CommandCheck& earlier) { return earlier.name == table.rule.name; });
    rules.commands.push_back(table.rule);
  }
  return rules;
}

}  // namespace gpuvet
