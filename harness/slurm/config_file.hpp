// The syntax that slurm.conf, gres.conf and cgroup.conf share.
#pragma once

#include <map>

#include "harness/support/files.hpp"

namespace gpuvet {

/// One line's settings, by their keys in lower case.
using ConfigLine = std::map<std::string, std::string>;

/// With continuations joined and includes followed. Nothing if a file cannot be read, or past 4 MiB or 256
/// files.
std::optional<std::vector<ConfigLine>> read_slurm_config(const fs::path& file);

/// Where this node's slurm.conf lies, if it can be found.
std::optional<fs::path> slurm_config_folder();

}  // namespace gpuvet
