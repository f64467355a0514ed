// Verdicts on the results of NCCL's collectives.
#pragma once
#include <string>
#include <vector>
#include "harness/judge/judgement.hpp"
#include "harness/model/finding.hpp"
#include "harness/model/gpu.hpp"
#include "harness/model/job.hpp"
#include "harness/model/snapshot.hpp"

namespace gpuvet {

Judgement judge_sums(const JobReport& job, const std::vector<Gpu>& gpus);

/// Leaves out the timed collectives, which come after the sums.
Judgement judge_all_reduce(const JobReport& job, const std::vector<Gpu>& gpus);
Judgement judge_timed_collectives(const JobSpec& spec, const JobReport& job, const Snapshot& node);
Judgement judge_job_between_nodes(const JobSpec& spec, const JobReport& job,
                                  const std::vector<std::string>& nodes);

/// One all-reduce cannot tell which of its nodes is at fault, so this names them all and drains none.
Problem shared_by_nodes(Problem problem, const std::vector<std::string>& nodes);

/// Of its first trial, in GB/s.
double busbw_of(const JobSpec& spec, const JobReport& job);

}  // namespace gpuvet
