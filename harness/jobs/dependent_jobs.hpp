// Finds the jobs that would start if another job succeeded.
#pragma once

#include <string>
#include <vector>

#include "harness/platform/slurm/job_parts.hpp"

namespace gpuvet {

/// Whether a job with this id and these dependencies, as squeue prints them, waits for the part's success.
bool waits_for_success_of(const JobPart& part, const std::string& id, const std::string& dependencies);

struct WaitingJobs {
  /// Their ids, as `scontrol hold` takes them.
  std::vector<std::string> to_hold;
  std::vector<std::string> held_before;
};

/// Throws SlurmError.
WaitingJobs jobs_waiting_for(const Slurm& slurm, const std::vector<JobPart>& parts);

}  // namespace gpuvet
