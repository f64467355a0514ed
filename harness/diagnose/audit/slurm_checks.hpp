// The audit's checks of Slurm.
#pragma once

#include "harness/diagnose/audit/release.hpp"
#include "harness/diagnose/audit/slurm_setup.hpp"
#include "harness/judge/judgement.hpp"
#include "harness/model/catalogue.hpp"

namespace gpuvet {

/// Whose rules apply where no version is known.
inline constexpr Release assumed_slurm{24, 11, 0};

struct SlurmFacts {
  SlurmSetup setup;
  /// Of every group in the setup, as far as it is known.
  NodeLayout layout;
  std::optional<Release> release;
  /// 1 or 2.
  std::optional<int> cgroup_version;
  /// The names in /dev, where the node's own can be seen.
  std::optional<std::vector<std::string>> device_files;
  /// The audit runs on a node of this slurm.conf, and is about that node.
  bool is_this_node = false;
};

/// Do slurm.conf and cgroup.conf have a key with which Slurm does not start?
void audit_slurm_keys(const SlurmFacts& facts, Judgement& verdict);
/// Will slurmctld drain a node because a GPU's cores do not follow its sockets?
void audit_gres_cores(const SlurmFacts& facts, Judgement& verdict);
/// Do slurm.conf, gres.conf and the node agree on the GPUs?
void audit_gres_counts(const SlurmFacts& facts, Judgement& verdict);
void audit_device_isolation(const SlurmFacts& facts, Judgement& verdict);
void audit_process_tracking(const SlurmFacts& facts, Judgement& verdict);
void audit_kill_timeouts(const SlurmFacts& facts, Judgement& verdict);

/// How much of a node's files a tree shows.
enum class FilesShown : std::uint8_t { of_the_node, of_another_machine, only_some };

/// Are the hooks of gpuvet that slurm.conf names there, and as new as this program?
void audit_hooks(const SlurmFacts& facts, const FileTree& tree, FilesShown shown, Judgement& verdict);
/// For a slurm.conf that runs gpuvet's prolog, or its health check.
void audit_prolog_settings(const SlurmSetup& setup, Judgement& verdict);
void audit_health_check_settings(const SlurmSetup& setup, Judgement& verdict);

}  // namespace gpuvet
