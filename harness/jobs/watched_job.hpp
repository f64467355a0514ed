// A job that is being cancelled: what Slurm last said of it, and the calls that signal it and wait for it.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "harness/base/process/signals.hpp"
#include "harness/platform/slurm/job_parts.hpp"

namespace gpuvet {

using Narrator = std::function<void(const std::string&)>;

class WatchedJob {
 public:
  WatchedJob(std::string id, Interruption& interruption, Narrator narrate);

  /// Throws SlurmError.
  void look();
  [[nodiscard]] const std::string& id() const { return id_; }
  [[nodiscard]] const std::vector<JobPart>& parts() const { return parts_; }
  /// Empty once Slurm has forgotten the part.
  [[nodiscard]] std::string state_of(const JobPart& part) const;
  [[nodiscard]] bool still_runs(const JobPart& part) const;
  /// Every part has ended, or is COMPLETING.
  [[nodiscard]] bool is_ending() const;
  /// All on which it was seen, as a hostlist.
  [[nodiscard]] std::string nodes() const;
  /// The srun steps of one part. Throws SlurmError.
  [[nodiscard]] std::vector<std::string> steps_of(const JobPart& part) const;

  /// Runs scancel, which no signal to us cuts short, and tells the user. It waits for a controller that does
  /// not answer. Throws SlurmError.
  void send(std::vector<std::string> arguments, const std::string& why, const std::string& answers = "");
  /// Looks again and again, and tells whether the condition held before the deadline or a signal to us.
  bool await(Deadline deadline, const std::function<bool()>& condition);

  /// Its calls end at a signal to us.
  [[nodiscard]] Slurm slurm(double seconds = 60) const { return Slurm{seconds, interruption_.descriptor()}; }
  [[nodiscard]] bool is_interrupted() const { return interruption_.signal().has_value(); }
  void tell(const std::string& line) const { narrate_(line); }
  [[nodiscard]] double seconds_so_far() const { return seconds_since(began_); }

 private:
  bool has_ended_first(const std::vector<std::string>& named);

  std::string id_;
  Interruption& interruption_;
  Narrator narrate_;
  Clock::time_point began_ = Clock::now();
  std::vector<JobPart> parts_;
  std::set<std::string> nodes_;
};

}  // namespace gpuvet
