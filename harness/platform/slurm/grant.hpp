// Finds out what Slurm says that it gave a job on this node.
#pragma once

#include "harness/model/snapshot.hpp"
#include "harness/platform/slurm/config_file.hpp"

namespace gpuvet {

/// What gres.conf says of the order of a node's GPUs.
GresOrder gres_order(const std::vector<ConfigLine>& gres_conf, const std::string& node);

/// From the variables and gres.conf alone, as a prolog or an epilog must.
Grant read_grant();

/// Adds the controller's own word, or why there is none.
void ask_controller(Grant& grant, const std::string& job);

}  // namespace gpuvet
