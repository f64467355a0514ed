// What ended jobs have left on a node's GPUs, judged from one passive look.
#pragma once

#include "harness/model/snapshot.hpp"

namespace gpuvet {

struct Residue {
  Gpu gpu;
  /// Everyone who holds the GPU's device file.
  std::vector<Holder> holders;
  /// Those of them that compute, and whose job has ended.
  std::vector<Holder> leftovers;
  /// Memory that is in use although certainly nobody holds it.
  std::uint64_t leaked_bytes = 0;
};

/// `running_job` and `ended_job` are known to be so, whatever their slurmstepd shows.
Residue residue_on(const Gpu& gpu, const Snapshot& node, const std::string& running_job,
                   const std::string& ended_job = "");

std::vector<Finding> findings_of(const Residue& residue);

}  // namespace gpuvet
