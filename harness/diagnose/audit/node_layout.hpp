// What is known of a node's sockets, cores and GPUs, apart from Slurm's configuration.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/model/finding.hpp"

namespace gpuvet {

struct Geometry {
  int sockets = 1;
  int cores_per_socket = 1;
  int threads_per_core = 1;

  [[nodiscard]] int cores() const { return sockets * cores_per_socket; }
};

/// A GPU, or a MIG instance, as slurmd has it.
struct DetectedGpu {
  std::string file;
  /// Slurm's logical cores; empty if it has no affinity.
  std::vector<int> cores;
  Evidence origin;
};

struct NodeLayout {
  /// From lscpu.
  std::optional<Geometry> hardware;
  /// Those that have CPUs, by number.
  std::vector<int> numa_nodes;
  /// From `slurmd -C`, which allows for numa_node_as_socket and the like.
  std::optional<Geometry> by_slurmd;
  /// From `slurmd -G`.
  std::optional<std::vector<DetectedGpu>> gpus;
  /// From `scontrol show node`: the cores for which the controller has drained it, and its version of Slurm.
  std::optional<DetectedGpu> rejected;
  std::string slurm_version;
  /// The nodes that the texts name.
  std::vector<std::string> names;
  /// From the PCI bus, where that can be read: each NVIDIA GPU's NUMA node.
  std::optional<std::vector<std::optional<int>>> numa_of_gpus;
};

/// Adds the output of lscpu, `slurmd -C`, `slurmd -G` or `scontrol show node`, or of several. Of records that
/// name a node, only `node`'s count, unless that is empty. Tells whether it was any of these.
bool add_saved_output(NodeLayout& layout, const std::string& text, const std::string& file,
                      const std::string& node);

}  // namespace gpuvet
