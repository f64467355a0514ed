// What cancelling asks Slurm about a job. Each function throws SlurmError.
#pragma once

#include <string>
#include <vector>

#include "harness/platform/slurm/client.hpp"

namespace gpuvet {

/// A plain job, a task of an array, or a component of a heterogeneous job.
struct JobPart {
  /// "12", "12_3" or "12+1", as scancel takes it. Tasks that have not started are one part: "12_[4-9]".
  std::string id;
  /// Each task and each component has a number of its own.
  std::string number;
  std::string state;
  std::string reason;
  /// As opposed to an allocation that salloc or srun made.
  bool is_batch = false;
  /// A hostlist. It shrinks as the job completes.
  std::string nodes;

  /// Slurm shows a job as SIGNALING while SIGSTOP is on its way, and as STOPPED afterwards.
  [[nodiscard]] bool is_running() const {
    return state == "RUNNING" || state == "SIGNALING" || state == "STOPPED";
  }
  [[nodiscard]] bool is_over() const { return has_job_ended(state); }
  [[nodiscard]] bool is_ending() const { return is_over() || state == "COMPLETING"; }
  /// The script of a heterogeneous job runs in its first component.
  [[nodiscard]] bool is_later_component() const {
    return id.find('+') != std::string::npos && !id.ends_with("+0");
  }
};

/// None for a job that Slurm does not know.
std::vector<JobPart> parts_of_job(const Slurm& slurm, const std::string& job);

/// The steps that srun started, as "123.0", as opposed to those that every job has.
std::vector<std::string> srun_steps_of(const Slurm& slurm, const JobPart& part);

/// scancel signals a step twice if any later job is pending. With --interactive and one step, it asks each
/// time. These answers let only the first signal through.
inline constexpr const char* answers_for_one_signal = "y\nn\n";

/// Only the job's owner and Slurm's operators may read it.
std::string batch_script_of(const Slurm& slurm, const JobPart& part);

}  // namespace gpuvet
