// Lets `accept` and `retest` judge a node by the same rules as the hooks do.
#pragma once

#include "harness/site/site.hpp"

namespace gpuvet {

inline constexpr const char* site_file_of_hooks = "/etc/gpuvet/site.toml";

/// Takes the tables and the limit on drains from the hooks' site file, if that is there. What jobs ask for is
/// left out, since a folder continues only with the options of its first command. Throws UsageError.
void take_rules_of_hooks(Site& site, const std::string& file = site_file_of_hooks);

}  // namespace gpuvet
