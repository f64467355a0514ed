// Checks the configuration of Slurm and of the container runtimes.
#pragma once

#include "harness/base/process/signals.hpp"
#include "harness/model/report.hpp"

namespace gpuvet {

/// What is empty was not given.
struct AuditOptions {
  std::string root;
  std::string node;
  std::vector<std::string> topology_files;
  std::string slurm_version;
  std::string containerd_version;
  std::string docker_version;
};

/// Changes nothing. A file that cannot be read or parsed makes its checks inconclusive. Throws UsageError for
/// bad options.
Report audit(const AuditOptions& options, Interruption& interruption);

}  // namespace gpuvet
