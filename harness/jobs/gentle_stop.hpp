// Gives a job's programs SIGINT and time to clean up, while its batch script cannot go on.
//
// Each running part of the job is one of two kinds:
//  - Its batch script is a shell that runs the program. The shell is stopped first, and then gets a deadly
//    signal, which waits until the shell wakes. Slurm wakes it when the job is cancelled, requeued or out of
//    time. So the shell never runs another line, and the job cannot end as a success.
//  - Its batch script is itself the program, or it has none. It must go on running to clean up, and may exit
//    with status 0. The caller must first hold the jobs that wait for that.
//
// Where the job's processes can be seen, signal_rounds.hpp signals them. Otherwise scancel does, less
// exactly.
//
// After signal_programs(), however that ends, the caller must cancel the job. Nothing else wakes the shells.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/jobs/node_steps.hpp"
#include "harness/jobs/watched_job.hpp"

namespace gpuvet {

class GentleStop {
 public:
  /// Looks at the running parts, and changes nothing.
  GentleStop(WatchedJob& job, double grace_seconds);

  [[nodiscard]] std::vector<JobPart> parts_that_may_succeed() const;
  /// Returns once the programs have ended, their time is up, or we are interrupted. Throws SlurmError.
  void signal_programs();

 private:
  struct Script {
    JobPart part;
    bool is_shell = false;
    /// What ends the shell when it wakes, as scancel takes it.
    std::string deadly_signal;
    /// Unset where we cannot look on the nodes.
    std::optional<NodeSteps> steps;
    bool had_steps = false;

    [[nodiscard]] bool has_batch_script() const { return part.is_batch && !part.is_later_component(); }
  };

  [[nodiscard]] Script examine(const JobPart& part, bool may_look_on_node);
  std::optional<SeenProcess> look_on_nodes(Script& script) const;
  bool stop_shells();
  bool interrupt_steps(Deadline grace);
  void send_sigint_to_steps(const std::vector<std::string>& steps);
  void signal_scripts(int signal, Deadline deadline);
  bool await_programs(const Script& script, int signal, Deadline deadline, Deadline soon);

  WatchedJob& job_;
  double grace_seconds_;
  /// The tasks of an array have one script. It is empty if Slurm does not show it.
  std::optional<std::string> text_;
  std::vector<Script> scripts_;
};

}  // namespace gpuvet
