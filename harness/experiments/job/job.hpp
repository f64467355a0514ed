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
  std::optional<Setback> await_ranks();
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

struct FinishedJob {
  JobReport report;
  std::optional<Setback> setback;
};

/// Runs a job that does not linger.
FinishedJob run_job(const Command& leader, const JobSpec& spec, const fs::path& shm_folder);

/// Why not every rank is done, cause before consequence.
std::optional<Setback> diagnose_job(const JobReport& report, double timeout);

/// For one run of a finished job's trial, on its slowest rank.
double seconds_of_trial(const JobReport& report, std::size_t index);

/// The findings for sums that came out wrong.
std::vector<Finding> wrong_sums(const JobReport& report, const std::vector<Gpu>& gpus);

}  // namespace gpuvet
