// What ended jobs have left on a node's GPUs, judged from one passive look.
#pragma once

#include "harness/model/snapshot.hpp"

namespace gpuvet {

struct Leftovers {
  Gpu gpu;
  /// Everyone who holds the GPU's device file.
  std::vector<GpuProcess> holders;
  /// Those of them that compute, and whose job has ended.
  std::vector<GpuProcess> processes;
  /// Those that seem to use the GPU, and of which we cannot tell whether a job of theirs still runs.
  std::vector<GpuProcess> unexplained;
  /// Memory that is in use although certainly nobody holds it.
  std::uint64_t leaked_bytes = 0;
};

/// `running_job` and `ended_job` are known to be so, whatever their slurmstepd shows.
Leftovers leftovers_on(const Gpu& gpu, const Snapshot& node, const std::string& running_job,
                       const std::string& ended_job = "");

std::vector<Finding> findings_of(const Leftovers& leftovers);

/// Says who the unexplained holders are. There must be one.
std::string describe_unexplained(const Leftovers& leftovers);

}  // namespace gpuvet
