// The syntax that slurm.conf, gres.conf and cgroup.conf share.
#pragma once

#include <map>

#include "harness/base/file_tree.hpp"
#include "harness/model/finding.hpp"

namespace gpuvet {

struct ConfigLine {
  /// By their keys in lower case.
  std::map<std::string, std::string> settings;
  /// Its text has no comment, and continuations joined.
  Evidence origin;

  [[nodiscard]] bool has(const std::string& key) const { return settings.contains(key); }
  /// Empty if it has none.
  [[nodiscard]] std::string operator[](const std::string& key) const {
    return has(key) ? settings.at(key) : "";
  }
  /// Throws UsageError, with the file and the line.
  [[noreturn]] void refuse(const std::string& why) const;
  [[nodiscard]] std::vector<std::string> hostlist(const std::string& key) const;
};

/// With includes followed. Throws UsageError, with the file and the line, for bad syntax, a file that cannot
/// be read, a cycle, or more than 256 files or 16 MiB.
std::vector<ConfigLine> read_slurm_config(const fs::path& file, const FileTree& tree = {},
                                          std::string cluster = "");

/// The last line with this key that does not define a node, a partition or the like; or null.
const ConfigLine* last_setting(const std::vector<ConfigLine>& lines, const std::string& key);

/// Where slurm.conf lies, if it can be found.
std::optional<fs::path> find_slurm_conf(const FileTree& tree = {});

}  // namespace gpuvet
