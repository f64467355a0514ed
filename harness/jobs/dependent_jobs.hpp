// Finds the jobs that would start if another job succeeded.
#pragma once

#include <string>
#include <vector>

#include "harness/platform/slurm/job_parts.hpp"

namespace gpuvet {

/// Whether a job with this id and these dependencies, as squeue prints them, waits for the part's success.
bool waits_for_success_of(const JobPart& part, const std::string& id, const std::string& dependencies);

/// Their ids, as `scontrol hold` takes them. Jobs that are held already are left out. Throws SlurmError.
std::vector<std::string> jobs_waiting_for(const Slurm& slurm, const std::vector<JobPart>& parts);

/// Those that jobs_waiting_for() leaves out, since they are held. Throws SlurmError.
std::vector<std::string> held_jobs_waiting_for(const Slurm& slurm, const std::vector<JobPart>& parts);

}  // namespace gpuvet
