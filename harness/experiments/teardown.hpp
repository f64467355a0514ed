// Signals a job that holds GPUs, and watches what becomes of its processes, memory and files.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "harness/base/process/proc.hpp"
#include "harness/model/host_paths.hpp"
#include "harness/model/job.hpp"
#include "harness/model/snapshot.hpp"
#include "harness/model/teardown.hpp"

namespace gpuvet {

struct Experiment {
  Command leader;
  std::vector<Gpu> gpus;
  int signal = 0;
  /// How long after the signal the node has to be clean.
  double seconds_to_wait = 0;
  HostPaths paths;
  /// The host before any check ran.
  Snapshot idle;
};

/// Whatever the victim leaves that can be removed is gone when this returns.
TeardownResult run_experiment(const Experiment& experiment, const JobSpec& victim);

/// The same on a program that tells us nothing. It has `seconds_to_start` to take a GPU, and gets its signal
/// once its memory has not changed for `seconds_to_steady`.
TeardownResult run_experiment(const Experiment& experiment, double seconds_to_start,
                              double seconds_to_steady);

}  // namespace gpuvet
