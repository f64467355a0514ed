// Verdicts on the paths that NCCL chose, and on the settings that would choose others for the user's jobs.
#pragma once

#include "harness/judge/judgement.hpp"
#include "harness/model/job.hpp"

namespace gpuvet {

/// A right sum says nothing about NVLink: NCCL falls back to slower paths without an error.
Judgement judge_transport(const JobSpec& spec, const JobReport& job, const Snapshot& node);

/// Our ranks run without these variables, but the user's own jobs will not. `settings` includes the lines of
/// NCCL_CONF_FILE.
Judgement judge_inherited_settings(const std::map<std::string, std::string>& settings,
                                   const std::vector<std::string>& interfaces, const std::vector<Gpu>& gpus,
                                   const Snapshot& node);

/// How a job's data left this node: "InfiniBand with GPUDirect", "sockets" or "multi-node NVLink".
std::string transport_between_nodes(const JobSpec& spec, const JobReport& job, const Snapshot& node);

/// Whether it used RDMA, every adapter, and GPUDirect, as far as the node has them.
Judgement judge_network_transport(const JobSpec& spec, const JobReport& job, const Snapshot& node);

}  // namespace gpuvet
