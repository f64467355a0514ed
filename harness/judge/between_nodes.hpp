// Holds the speed of an all-reduce between nodes against what their adapters can carry.
#pragma once

#include "harness/judge/judgement.hpp"
#include "harness/model/adapter_roles.hpp"

namespace gpuvet {

/// What one node brings to a job.
struct NodeBandwidth {
  /// The bus bandwidth that a ring could have at best, in GB/s; 0 if that is not known.
  double gbs = 0;
  /// The share of it that a healthy job reaches at least.
  double least_share = 0;
  /// The adapters that can be tried one at a time.
  std::size_t adapters = 0;
  /// Empty without multi-node NVLink.
  std::string nvlink_domain;
  /// What the site file asks of a pair, in GB/s; 0 if nothing.
  double required_gbs = 0;
};
GPUVET_WIRE(NodeBandwidth, gbs, least_share, adapters, nvlink_domain, required_gbs)

NodeBandwidth bandwidth_of(const std::vector<Gpu>& gpus, const Snapshot& node);

/// The measurement "busbw", with the floor of the weakest node. `bytes` is the size of the message, if known.
Measurement busbw_with_floor(double busbw, const std::string& transport, int ranks,
                             const std::vector<NodeBandwidth>& bandwidths, std::size_t bytes = 0);

/// The place of the node that is furthest from the first, by each one's SLURM_TOPOLOGY_ADDR. The last of
/// several.
std::size_t furthest_from_first(const std::vector<std::string>& addresses);

/// The all-reduce through one adapter of each node. Their places beside the GPUs pair the adapters off.
struct Rail {
  /// This node's.
  Adapter adapter;
  /// "mlx5_3 on n1", for each node.
  std::vector<std::string> ends;
  /// In GB/s; 0 if it did not end.
  double busbw = 0;
};

/// For a job below its floor. `rails` is empty if it could not be narrowed down.
Judgement judge_slow_nodes(const Measurement& busbw, const std::vector<Rail>& rails,
                           const std::vector<std::string>& nodes);

}  // namespace gpuvet
