// Tells which Slurm job a process came from, and which jobs run on this node.
#pragma once

#include <map>

#include "harness/base/process/proc.hpp"

namespace gpuvet {

/// The job in the text of /proc/PID/cgroup: its id, or the SLUID that Slurm 26.05 uses in its place. Empty
/// if there is none.
std::string job_in_cgroups(const std::string& text);

/// A job is named by its id. Where only its SLUID is left, it is named by that.
class ProcessJobs {
 public:
  explicit ProcessJobs(const std::vector<Process>& processes);

  /// Empty if it cannot be told.
  [[nodiscard]] std::string job_of(pid_t pid) const;
  /// The jobs that have a slurmstepd here. Unset where that cannot be told.
  [[nodiscard]] const std::optional<std::vector<std::string>>& running() const { return running_; }

 private:
  std::map<std::string, std::string> ids_by_sluid_;
  std::optional<std::vector<std::string>> running_;
};

}  // namespace gpuvet
