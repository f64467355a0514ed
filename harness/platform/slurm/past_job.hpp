// What Slurm knows of one job, and where its log is.
#pragma once

#include "harness/base/files.hpp"
#include "harness/platform/slurm/client.hpp"

namespace gpuvet {

/// "4242", "4242_7" or "4242+1".
bool is_job_id(const std::string& text);

/// Asks the controller, and then the accounting. Nothing if both have forgotten the job. Throws SlurmError.
std::optional<JobRecord> find_job(const std::string& id, const Slurm& slurm);

/// The files that exist: those that Slurm names, or else logs with the job's id in their names, in the job's
/// folder or in this one.
std::vector<std::string> logs_of(const std::string& id, const std::optional<JobRecord>& job);

}  // namespace gpuvet
