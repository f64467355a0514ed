// Verdicts on whether programs can use the adapters: the libraries, GPUDirect, and real transfers.
#pragma once

#include "harness/judge/judgement.hpp"
#include "harness/model/adapter_roles.hpp"
#include "harness/model/node_view.hpp"
#include "harness/model/rdma_transfer.hpp"

namespace gpuvet {

/// Whether libibverbs lists the adapters that the kernel has.
Judgement judge_verbs_library(const std::vector<Gpu>& gpus, const Snapshot& node);

/// Whether it lists the same ones in a container.
Judgement judge_container_adapters(const NodeView& node, bool is_minimal_image, bool spans_nodes);

Judgement judge_gpudirect(const std::vector<Gpu>& gpus, const Snapshot& node);

/// What one adapter should carry while those of `all` work too, in GB/s; 0 if that is not known.
double expected_rate_of(const AdapterAndGpu& pair, const std::vector<AdapterAndGpu>& all,
                        const Snapshot& node);

/// Whether host memory should be tried too, to tell the adapter from GPUDirect.
bool leaves_doubt(const RdmaTransfer& with_gpu_memory, double expected_rate);

/// The speed is only measured here, and given its floor.
Judgement judge_adapter_trial(const AdapterAndGpu& pair, const AdapterTrial& trial, double expected_rate,
                              const NodeView& node);

}  // namespace gpuvet
