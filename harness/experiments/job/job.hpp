// Starts a job of our own and follows it.
#pragma once

#include "harness/model/job.hpp"

namespace gpuvet {

/// A running job, seen from outside. Only for a process that has no other children: when this object goes,
/// so does every descendant of the process.
class Job {
 public:
  /// `leader` starts the "job" helper, directly or through a container runtime.
  Job(const Command& leader, const JobSpec& spec, fs::path shm_folder);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job();

  /// Waits until every rank is done, and tells why not if that fails.
  std::optional<WorkError> await_ranks();
  /// Waits a moment for news.
  void update();

  [[nodiscard]] const JobReport& report() const { return report_; }
  [[nodiscard]] const Child& launcher() const { return launcher_; }

 private:
  JobSpec spec_;
  fs::path shm_folder_;
  Child launcher_;
  JobReport report_;
};

/// Runs a job that does not linger.
FinishedJob run_job(const Command& leader, const JobSpec& spec, const fs::path& shm_folder);

/// Why not every rank is done, cause before consequence.
std::optional<WorkError> first_error_of(const JobReport& report, double timeout);

}  // namespace gpuvet
