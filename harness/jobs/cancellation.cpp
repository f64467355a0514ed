#include "harness/jobs/cancellation.hpp"

#include <fmt/ranges.h>

#include "harness/base/hostlist.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/jobs/dependent_jobs.hpp"
#include "harness/jobs/gentle_stop.hpp"

namespace gpuvet {
namespace {

/// Above Slurm's defaults for KillWait and UnkillableStepTimeout together with a slow epilog.
constexpr double seconds_to_complete = 600;

class Cancellation {
 public:
  explicit Cancellation(WatchedJob& job) : job_{job} {}

  Status run(double grace_seconds) {
    job_.look();
    if (job_.parts().empty()) throw UsageError{"Slurm knows no job " + job_.id()};
    for (const auto& part : job_.parts())
      job_.tell(
          fmt::format("job {} is {}{}", part.id, part.state, part.nodes.empty() ? "" : " on " + part.nodes));
    const auto ended_before = filtered(job_.parts(), &JobPart::is_over);
    if (is_over()) job_.tell("it has already ended, so there is nothing to cancel");
    // First, so that no task of an array starts in the place of one that we stop.
    if (has(job_.parts(), "PENDING", &JobPart::state)) {
      job_.send({"--state=PENDING", job_.id()}, "it has not started");
      job_.look();
    }
    const auto before = nodes_now();

    stop_gently(grace_seconds);
    // A job that is COMPLETING may be on its way back to the queue.
    if (!is_over()) cancel();
    const bool has_ended = job_.await(deadline_in(seconds_to_complete), [&] {
      if (!job_.is_ending()) job_.send({job_.id()}, "the job is back in the queue");
      return is_over();
    });
    if (has_ended) {
      for (const auto& part : job_.parts()) {
        if (has(ended_before, part.id, &JobPart::id)) continue;
        job_.tell(fmt::format("job {} is {} after {:.1f} s", part.id, part.state, job_.seconds_so_far()));
      }
    } else if (!job_.is_interrupted()) {
      job_.tell(fmt::format("job {} has not ended after {:.0f} s", job_.id(), job_.seconds_so_far()));
    }
    settle_held_jobs(has_ended);
    if (job_.is_interrupted()) return Status::inconclusive;
    const auto verdict = judge_nodes(before);
    return has_ended || verdict == Status::fail ? verdict : Status::inconclusive;
  }

 private:
  [[nodiscard]] bool is_over() const { return std::ranges::all_of(job_.parts(), &JobPart::is_over); }

  void stop_gently(double grace_seconds) {
    try {
      GentleStop stop{job_, grace_seconds};
      if (hold_jobs_that_wait_for(stop.parts_that_may_succeed())) stop.signal_programs();
    } catch (const SlurmError& error) {
      if (!job_.is_interrupted()) job_.tell(error.what());
    }
  }

  /// Also after a signal to us, since nothing else wakes a stopped shell.
  void cancel() {
    try {
      job_.send({job_.id()}, "this cancels the job, and Slurm ends whatever is left of it");
    } catch (const SlurmError&) {
      job_.tell(fmt::format("job {} is NOT cancelled, and its script may be stopped; run this command again",
                            job_.id()));
      throw;
    }
  }

  /// False if one of them may still start.
  bool hold_jobs_that_wait_for(const std::vector<JobPart>& parts) {
    if (parts.empty()) return true;
    job_.tell(fmt::format("{} is itself the program, so Slurm will record its exit status, which may be 0",
                          parts.front().is_batch ? "the batch script" : "the job's command"));
    try {
      const auto waiting = jobs_waiting_for(job_.slurm(), parts);
      // Somebody else may have held them, so they are not ours to release.
      for (const auto& id : waiting.held_before)
        job_.tell(
            fmt::format("job {0} waits for its success, was held before, and stays held. Remove it with "
                        "`scancel {0}`, or let it run with `scontrol release {0}`",
                        id));
      for (const auto& id : waiting.to_hold) {
        // Unlike `hold`, this lets the owner release a job that an administrator has held.
        Slurm{}.call({"scontrol", "uhold", id});
        held_.push_back(id);
        job_.tell(fmt::format("held job {}, which waits for its success", id));
      }
      return true;
    } catch (const SlurmError& error) {
      if (!job_.is_interrupted())
        job_.tell(fmt::format("the jobs that wait for its success cannot be held, so it gets no SIGINT: {}",
                              error.what()));
      return false;
    }
  }

  void settle_held_jobs(bool has_ended) {
    if (held_.empty()) return;
    const auto ids = fmt::to_string(fmt::join(held_, ","));
    const bool has_failed =
        has_ended && !job_.parts().empty() && !has(job_.parts(), "COMPLETED", &JobPart::state);
    try {
      if (has_failed) {
        Slurm{}.call({"scontrol", "release", ids});
        job_.tell(fmt::format("released {}, since job {} did not succeed", ids, job_.id()));
        return;
      }
    } catch (const SlurmError& error) {
      job_.tell(error.what());
    }
    job_.tell(fmt::format(
        "still held: {0}. Remove with `scancel {0}`, or let run with `scontrol release {0}`", ids));
  }

  /// Nothing if Slurm does not say, which must not keep us from stopping the job.
  [[nodiscard]] std::optional<SlurmNodes> nodes_now() const {
    try {
      return job_.nodes().empty() ? SlurmNodes{} : job_.slurm().nodes(job_.nodes());
    } catch (const SlurmError&) {
      return std::nullopt;
    }
  }

  [[nodiscard]] Status judge_nodes(std::optional<SlurmNodes> before) const {
    const auto after = nodes_now();
    if (!after) {
      job_.tell(
          fmt::format("the state of {} is unknown: Slurm does not show it to this user, or does not answer",
                      job_.nodes()));
      return Status::inconclusive;
    }
    std::vector<std::string> in_service;
    Status verdict = Status::pass;
    for (const auto& [name, node] : *after) {
      if (!node.is_out_of_service()) {
        in_service.push_back(name);
      } else if (!before) {
        job_.tell(fmt::format("{} is {}; its state before is unknown", name, node.describe_state()));
        verdict = Status::inconclusive;
      } else if ((*before)[name].is_out_of_service()) {
        job_.tell(fmt::format("{} is {}, and was out of service before", name, node.describe_state()));
      } else {
        job_.tell(fmt::format("{} is now {}; `gpuvet holders` there names the next step", name,
                              node.describe_state()));
        verdict = Status::fail;
      }
    }
    if (!in_service.empty()) job_.tell("not drained: " + compress_hostlist(in_service));
    return verdict;
  }

  WatchedJob& job_;
  std::vector<std::string> held_;
};

}  // namespace

Status cancel_job(const std::string& job, double grace_seconds, Interruption& interruption,
                  const std::function<void(const std::string&)>& narrate) {
  WatchedJob watched{job, interruption, narrate};
  return Cancellation{watched}.run(grace_seconds);
}

}  // namespace gpuvet
