// Sends patterns from one GPU to another, in each way that a job could.
#pragma once
#include <functional>
#include <vector>
#include "harness/model/gpu.hpp"
#include "harness/model/transfers.hpp"
#include "harness/model/work_error.hpp"
#include "harness/platform/nvidia/device.hpp"

namespace gpuvet {

struct PeerEnd {
  const Gpu& gpu;
  const Device& device;
};

/// In both directions. False if the driver does not offer it.
bool enable_peer_access(const Device& one, const Device& other);

/// The copy engine falls back to host memory without an error, so kernels store and load across the link too.
/// `announce` is called before each step, since any of them may hang.
std::vector<PeerTransfer> send_patterns(PeerEnd from, PeerEnd to, std::uint64_t seed,
                                        const std::function<void(Activity)>& announce);

}  // namespace gpuvet
