// Feeds jobs to Slurm, a bounded number at a time. A look at all of them costs the controller two calls.
//
// A request first waits for room in the window. Then it is submitted, or it takes over the job of an earlier
// run. It has ended when Slurm says so or has forgotten the job, or when we give up on the job and cancel it.
// The judge then keeps it, forgets it, asks again at the next look, or sends it back to wait. A request that
// gets no job, since Slurm refuses it or its node is not available, goes straight to the judge.
// What must hold:
//  - A request has at most one job that is pending or running. The job's name tells its key, so it is found
//    again even if sbatch never answered, or the journal was not saved.
//  - The journal has the job's id until the judge forgets or resubmits it.
//  - No job is submitted while the window is full, or after a signal.
//  - Every wait for Slurm has a limit, and only jobs of this run are cancelled.
#pragma once

#include <deque>
#include <functional>
#include <list>

#include "harness/accept/journal.hpp"
#include "harness/base/process/signals.hpp"
#include "harness/platform/slurm/client.hpp"

namespace gpuvet {

struct JobRequest {
  /// Unique within the run.
  std::string key;
  std::vector<std::string> nodes;
  /// Called just before the submission. The job must have the name that the journal gives for the key.
  std::function<std::string()> make_script;
};

struct JobEnd {
  /// Empty if there never was one.
  std::string job;
  /// In Slurm's own words, what went wrong, if anything. A job that Slurm has forgotten has no trouble.
  std::string trouble;
  bool was_refused = false;
  /// Its node was not free, or not in service.
  bool never_started = false;
  /// It was submitted by an earlier run.
  bool was_adopted = false;
  /// Since we first saw that it had ended.
  double seconds_ago = 0;
  /// "NODE_FAIL". Empty if Slurm has forgotten the job.
  std::string state;
};

/// What is to become of a job that has ended.
enum class FollowUp : std::uint8_t { keep, forget, ask_again, resubmit };

struct WindowLimits {
  std::size_t jobs = 100;
  double seconds_pending = 3600;
  /// Its time limit and its epilog.
  double seconds_running = 0;
  /// When the reservation is about to end.
  Deadline last_moment = Deadline::max();
  bool takes_only_idle = false;
};

class JobWindow {
 public:
  using Judge = std::function<FollowUp(const JobRequest&, const JobEnd&)>;
  using Show = std::function<void(std::size_t running, std::size_t pending)>;
  using Tell = std::function<void(const std::string&)>;

  JobWindow(WindowLimits limits, Journal& journal, Interruption& interruption, Show show, Tell tell)
      : limits_{limits},
        journal_{journal},
        interruption_{interruption},
        show_{std::move(show)},
        tell_{std::move(tell)} {}

  /// Returns once `judge` has had every request, or early on a signal. Throws SlurmError if the controller
  /// stays silent.
  void run(const std::vector<JobRequest>& requests, const Judge& judge);
  /// Cancels this run's jobs that have not ended, and no others. Throws SlurmError.
  void cancel_own_jobs();

  void after_each_look(std::function<void(const SlurmNodes&)> watch) { watch_ = std::move(watch); }

  /// Those that were down when a job of theirs over several nodes had ended as NODE_FAIL.
  [[nodiscard]] const SlurmNodes& nodes_that_ended_jobs() const { return nodes_that_ended_jobs_; }

  /// As at the last look.
  [[nodiscard]] const SlurmNodes& nodes() const { return nodes_; }

 private:
  struct SubmittedJob {
    const JobRequest* request;
    JobEnd end;
    Deadline due;
    bool has_started = false;
    std::optional<Clock::time_point> ended;
  };

  [[nodiscard]] std::vector<QueuedJob> own_jobs(const Slurm& slurm) const;
  void look();
  void adopt();
  void note_endings();
  void note_nodes_that_are_down(const JobRequest& request);
  void judge_ended(const Judge& judge);
  [[nodiscard]] std::string trouble_with(SubmittedJob& submitted, const QueuedJob& job) const;
  [[nodiscard]] std::string trouble_with_nodes(const JobRequest& request) const;
  bool may_get_room(const SlurmError& refusal);
  void submit_more(const Judge& judge);

  WindowLimits limits_;
  Journal& journal_;
  Interruption& interruption_;
  Show show_;
  Tell tell_;
  std::function<void(const SlurmNodes&)> watch_;
  /// Set while a limit keeps out even one job of ours.
  std::optional<Deadline> room_due_;
  SlurmNodes nodes_;
  SlurmNodes nodes_that_ended_jobs_;
  std::vector<QueuedJob> queue_;
  std::deque<const JobRequest*> waiting_;
  std::list<SubmittedJob> submitted_;
};

}  // namespace gpuvet
