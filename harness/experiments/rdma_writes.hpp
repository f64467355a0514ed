// Has several adapters write a pattern to themselves, all at once, and times that.
#pragma once

#include <functional>

#include "harness/model/adapter_roles.hpp"
#include "harness/model/host_paths.hpp"
#include "harness/model/rdma_transfer.hpp"
#include "harness/platform/nvidia/device.hpp"

namespace gpuvet {

struct RdmaTask {
  Adapter adapter;
  /// The GPU that it serves. Its memory also sets the size of a write.
  const Device* device = nullptr;
  /// With any other than the two routes, the data is in host memory.
  GpuDirect route = GpuDirect::not_here;
  std::optional<int> numa_node;

  [[nodiscard]] bool uses_gpu_memory() const {
    return route == GpuDirect::peer_memory || route == GpuDirect::dma_buf;
  }
};

RdmaTask rdma_task_for(const AdapterAndGpu& pair, const Device& device, const Snapshot& node);

struct RdmaSettings {
  HostPaths paths;
  std::uint64_t seed = 0;
  /// How long an adapter may complete nothing.
  double seconds_of_silence = 0;
  /// Called before each step that could hang.
  std::function<void(Activity)> announce = [](const Activity&) {};
};

/// One result for each task. Throws LibraryError without libibverbs, and CudaError.
std::vector<RdmaTransfer> write_through_adapters(const std::vector<RdmaTask>& tasks,
                                                 const RdmaSettings& settings);

}  // namespace gpuvet
