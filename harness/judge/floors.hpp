// The least speeds that a GPU's own specification allows. They judge a model that no profile knows, a GPU
// without siblings, and a node on which every GPU is slow. They must hold for every sound GPU, so they are
// loose.
#pragma once

#include "harness/model/report.hpp"
#include "harness/model/snapshot.hpp"
#include "harness/model/specification.hpp"

namespace gpuvet {

/// Measurement::judged_by for these floors. Its `expected` is then the hardware's peak.
inline const std::string judged_by_hardware = "hardware";

// Each gives the measurement back with its floor, or unchanged if the hardware does not tell one.
Measurement with_floor(Measurement speed, double peak, double least_share_of_peak);
Measurement with_memory_floor(Measurement copy, const Specification& gpu);
Measurement with_tensor_floor(Measurement rate, const Specification& gpu);
Measurement with_host_copy_floor(Measurement copy, const Gpu& gpu, const Snapshot& node);
/// Only for a collective whose ranks do not all have NVLink between them.
Measurement with_collective_floor(Measurement busbw, const std::vector<Gpu>& gpus, const Snapshot& node);

/// Above its floor, and as slow as some working machines are, but far below what their links could carry.
bool is_poor_all_reduce_over_pcie(const Measurement& figure);

}  // namespace gpuvet
