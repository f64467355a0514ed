#include "harness/accept/hook_rules.hpp"

#include <utility>

#include "harness/base/files.hpp"

namespace gpuvet {

void take_rules_of_hooks(Site& site, const std::string& file) {
  if (!path_exists(file)) return;
  auto of_hooks = read_site(file);
  site.rules = std::move(of_hooks.rules);
  site.file_with_tables = std::move(of_hooks.file_with_tables);
}

}  // namespace gpuvet
