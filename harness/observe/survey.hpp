// Takes a snapshot of the live node.
#pragma once

#include <functional>
#include <string>

#include "harness/model/host_paths.hpp"
#include "harness/model/snapshot.hpp"

namespace gpuvet {

struct SurveyTask {
  HostPaths paths;
  bool find_gpu_processes = false;
  bool find_nccl = false;
  /// Inside a job, what Slurm granted.
  bool find_grant = false;
  bool name_users = false;
  bool find_headroom = false;
  /// The network adapters, the PCI tree and the host's settings.
  bool find_adapters = false;
  /// Starts neither CUDA, libibverbs nor a Slurm command.
  bool is_passive = false;
  /// For the prolog and the epilog: asks NVML only for each GPU's identity, its users, and the faults that
  /// the driver itself reports. That leaves out the links, the clocks, the settings and the growing counters.
  bool asks_only_faults = false;
};
GPUVET_WIRE(SurveyTask, paths, find_gpu_processes, find_nccl, find_grant, name_users, find_headroom,
            find_adapters, is_passive, asks_only_faults)

/// What is known so far, and the next step, which is empty at the end.
struct SurveyProgress {
  Snapshot snapshot;
  std::string next_step = "starting";

  [[nodiscard]] Activity activity() const {
    return {.what = next_step.empty() ? "leaving the driver" : next_step};
  }
};
GPUVET_WIRE(SurveyProgress, snapshot, next_step)

/// Looks at the node. Any step can hang or crash on a sick one, so `publish` is called before each.
void survey(const SurveyTask& task, const std::function<void(const SurveyProgress&)>& publish);

/// Surveys the host in a process that we can lose. Gives up at the deadline, or once `cancel` is readable.
Snapshot survey_apart(const SurveyTask& task, double seconds, int cancel);

}  // namespace gpuvet
