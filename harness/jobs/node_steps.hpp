// Slurm tells a job's processes only on their node, and cannot signal a single one. So both are done by short
// steps of the job, with one task on each of its nodes. Only the job's owner and root can start those.
#pragma once

#include <string>
#include <vector>

#include "harness/jobs/process_roles.hpp"
#include "harness/platform/slurm/job_parts.hpp"

namespace gpuvet {

/// What to do to some processes. Each node keeps the order. A process that has ended is no error.
class ProcessOrders {
 public:
  /// Also waits until it has stopped, since a signal that comes earlier would not wait for it to wake.
  void stop(const SeenProcess& process) { add("stop", process); }
  void signal(const std::string& signal, const SeenProcess& process) { add(signal, process); }
  void await_end(const SeenProcess& process) { add("await", process); }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  void add(const std::string& order, const SeenProcess& process);

  std::string text_;
};

/// Every call throws SlurmError. The time allowed is that of `slurm`.
class NodeSteps {
 public:
  NodeSteps(const Slurm& slurm, const JobPart& part);

  /// For processes_in(). It has the batch step and the steps of srun.
  [[nodiscard]] std::string list(const Slurm& slurm) const;
  void carry_out(const Slurm& slurm, const ProcessOrders& orders) const;

 private:
  [[nodiscard]] std::string run(const Slurm& slurm, const char* script, const std::string& input) const;

  JobPart part_;
  /// The words before srun's options.
  std::vector<std::string> srun_;
};

}  // namespace gpuvet
