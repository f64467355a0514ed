// Keeps two runs of gpuvet from testing one GPU at the same time.
#pragma once

#include <vector>

#include "gpuvet/report.hpp"
#include "harness/base/descriptor.hpp"
#include "harness/model/gpu.hpp"
#include "harness/model/host_paths.hpp"

namespace gpuvet {

/// Keeps two runs off one GPU, where each would take the other's memory for a leak and its load for slowness.
/// A claim is the name of an abstract socket that never listens: it needs no file, holds between users, and
/// ends with its process.
class GpuClaim {
 public:
  /// All of them or none, without waiting.
  bool take(const std::vector<Gpu>& gpus, const HostPaths& paths);
  void release() { names_.clear(); }

 private:
  std::vector<Descriptor> names_;
};

}  // namespace gpuvet
