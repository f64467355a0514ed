// Verdicts on a GPU's memory, and on data that was copied to or from it.
#pragma once
#include <functional>
#include <string>
#include <vector>
#include "harness/judge/judgement.hpp"
#include "harness/model/comparison.hpp"
#include "harness/model/gpu.hpp"
#include "harness/model/snapshot.hpp"
#include "harness/model/topology.hpp"
#include "harness/model/transfers.hpp"

namespace gpuvet {

/// Inconclusive if too little memory could be taken. Only then is `find_holders` called.
Judgement judge_memory_taken(const Gpu& gpu, const MemoryTestResult& test, bool shares_host_memory,
                             const std::function<std::vector<GpuProcess>()>& find_holders);
Judgement judge_memory_test(const Gpu& gpu, const MemoryTestResult& test, std::uint64_t seed);
Judgement judge_device_copy(const Gpu& gpu, const Comparison& copied);
Judgement judge_host_copy(const Gpu& gpu, const std::string& direction, const Comparison& copied);

/// Many sound nodes have no peer access over PCIe. Over NVLink there must be.
Judgement judge_peer_access(const Gpu& gpu, const Gpu& peer, Connection connection, bool has_access);
Judgement judge_peer_transfer(const Gpu& gpu, const Gpu& peer, const PeerTransfer& transfer);
Judgement judge_peer_transfers(const Gpu& gpu, const Gpu& peer, Connection connection,
                               const std::vector<PeerTransfer>& transfers);

}  // namespace gpuvet
