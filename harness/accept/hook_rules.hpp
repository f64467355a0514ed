// Lets `accept` and `retest` judge a node by the same rules as the hooks do.
#pragma once

#include "harness/site/site.hpp"

namespace gpuvet {

/// Takes the tables and the limit on drains from the hooks' site file, if that is there. What jobs ask for is
/// left out, since a folder continues only with the options of its first command. Throws UsageError.
void take_rules_of_hooks(Site& site, const std::string& file = "/etc/gpuvet/site.toml");

}  // namespace gpuvet
