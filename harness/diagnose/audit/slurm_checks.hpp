// The audit's checks of Slurm.
#pragma once

#include "harness/diagnose/audit/outcome.hpp"
#include "harness/diagnose/audit/slurm_setup.hpp"

namespace gpuvet {

struct SlurmFacts {
  SlurmSetup setup;
  /// Of every group in the setup, as far as it is known.
  NodeLayout layout;
  std::optional<Release> release;
  /// 1 or 2.
  std::optional<int> cgroup_version;
  /// The names in /dev, where the node's own can be seen.
  std::optional<std::vector<std::string>> device_files;
};

/// Will slurmctld drain a node because a GPU's cores do not follow its sockets?
void audit_gres_cores(const SlurmFacts& facts, AuditOutcome& outcome);
/// Do slurm.conf, gres.conf and the node agree on the GPUs?
void audit_gres_counts(const SlurmFacts& facts, AuditOutcome& outcome);
void audit_device_isolation(const SlurmFacts& facts, AuditOutcome& outcome);
void audit_process_tracking(const SlurmFacts& facts, AuditOutcome& outcome);
void audit_kill_timeouts(const SlurmFacts& facts, AuditOutcome& outcome);

}  // namespace gpuvet
