// The audit's checks of container runtimes.
#pragma once

#include "harness/base/file_tree.hpp"
#include "harness/diagnose/audit/outcome.hpp"

namespace gpuvet {

struct ContainerFacts {
  FileTree tree;
  /// Unknown where the PCI bus cannot be read.
  std::optional<bool> has_gpu;
  bool has_slurm = false;
  std::optional<Release> containerd_release;
  std::optional<Release> docker_release;
  /// From the running daemons' command lines; empty if they do not say.
  std::string containerd_config;
  std::string docker_config;
  std::string docker_runtime;
};

void audit_containerd(const ContainerFacts& facts, AuditOutcome& outcome);
void audit_docker(const ContainerFacts& facts, AuditOutcome& outcome);
void audit_cdi(const ContainerFacts& facts, AuditOutcome& outcome);
void audit_apptainer(const ContainerFacts& facts, AuditOutcome& outcome);
void audit_singularity(const ContainerFacts& facts, AuditOutcome& outcome);

}  // namespace gpuvet
