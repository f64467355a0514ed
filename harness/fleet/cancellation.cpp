#include "harness/fleet/cancellation.hpp"

#include <fmt/ranges.h>

#include <set>

#include "harness/base/clock.hpp"
#include "harness/base/hostlist.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/platform/slurm/client.hpp"

namespace gpuvet {
namespace {

/// Above Slurm's defaults for KillWait and UnkillableStepTimeout together with a slow epilog.
constexpr double seconds_to_complete = 600;
/// For a batch script to end by itself once its steps have.
constexpr double seconds_for_script = 2;

class Cancellation {
 public:
  Cancellation(std::string job, Interruption& interruption,
               const std::function<void(const std::string&)>& narrate)
      : job_{std::move(job)}, interruption_{interruption}, narrate_{narrate} {}

  Status run(double grace_seconds) {
    look();
    if (parts_.empty()) throw UsageError{"Slurm knows no job " + job_};
    for (const auto& part : parts_)
      narrate_(
          fmt::format("job {} is {}{}", part.id, part.state, part.nodes.empty() ? "" : " on " + part.nodes));
    // First, so that no task of an array starts in the place of one that we stop.
    if (has(parts_, "PENDING", &QueuedJob::state)) {
      send({"--state=PENDING", job_}, "it has not started");
      look();
    }
    const auto before = nodes_now();

    if (is_in("RUNNING")) interrupt(deadline_in(grace_seconds));
    if (interruption_.signal()) return Status::inconclusive;
    if (!has_stopped()) {
      if (is_in("RUNNING")) narrate_(fmt::format("it is still running {:g} s after SIGINT", grace_seconds));
      send({job_}, "SIGTERM, and SIGKILL after Slurm's KillWait");
    }
    const auto is_over = [&] { return std::ranges::all_of(parts_, &QueuedJob::is_over); };
    const bool has_ended = await(deadline_in(seconds_to_complete), is_over);
    if (interruption_.signal()) return Status::inconclusive;
    for (const auto& part : parts_)
      narrate_(fmt::format("job {} is {} after {:.1f} s", part.id, part.state, seconds_since(began_)));
    const auto verdict = judge_nodes(before);
    return has_ended || verdict == Status::fail ? verdict : Status::inconclusive;
  }

 private:
  void look() {
    try {
      parts_ = watcher_.jobs("--jobs=" + job_);
    } catch (const SlurmError& error) {
      if (!contains(error.what(), "Invalid job id")) throw;
      parts_.clear();
    }
    // A job's list of nodes shrinks as it completes.
    for (const auto& part : parts_) {
      for (const auto& name : expand_hostlist(part.nodes)) nodes_.insert(name);
    }
  }

  [[nodiscard]] bool is_in(std::string_view state) const { return has(parts_, state, &QueuedJob::state); }

  [[nodiscard]] bool has_stopped() const {
    return std::ranges::all_of(
        parts_, [](const QueuedJob& part) { return part.is_over() || part.state == "COMPLETING"; });
  }

  [[nodiscard]] SlurmNodes nodes_now() const {
    return nodes_.empty() ? SlurmNodes{} : watcher_.nodes(compress_hostlist({nodes_.begin(), nodes_.end()}));
  }

  /// The steps that srun started, as "123.0", as opposed to those that every job has.
  [[nodiscard]] std::vector<std::string> srun_steps() const {
    const auto text =
        watcher_.call({"squeue", "--noheader", "--all", "--steps", "--jobs=" + job_, "--format=%i"});
    return filtered(mapped(split(text, '\n'), trim), [](const std::string& step) {
      return contains(step, ".") && std::isdigit(static_cast<unsigned char>(step[step.find('.') + 1])) != 0;
    });
  }

  void send(std::vector<std::string> arguments, const std::string& why) {
    arguments.insert(arguments.begin(), "scancel");
    try {
      Slurm{}.call(arguments);
      narrate_(fmt::format("sent `{}`: {}", shell_line(arguments), why));
    } catch (const SlurmError&) {
      look();
      if (!has_stopped()) throw;  // Otherwise it merely ended first.
    }
  }

  /// A controller that does not answer for a while is no reason to leave the job half cancelled.
  bool await(Deadline deadline, const std::function<bool()>& condition) {
    for (const auto start = Clock::now();;) {
      const bool is_late = has_passed(deadline);
      try {
        look();
        if (condition()) return true;
      } catch (const SlurmError& error) {
        if (!interruption_.signal()) narrate_(error.what());
      }
      if (is_late || interruption_.sleep_until(std::min(deadline, deadline_in(polling_pause(start)))))
        return false;
    }
  }

  void interrupt(Deadline grace) {
    const auto signal_running = [&](std::vector<std::string> arguments, const std::string& why) {
      append(arguments,
             mapped(filtered(parts_, [](const QueuedJob& part) { return part.state == "RUNNING"; }),
                    &QueuedJob::id));
      send(arguments, why);
    };
    if (const auto steps = srun_steps(); !steps.empty()) {
      signal_running({"--signal=INT"}, fmt::format("it has srun steps ({}), and this reaches their tasks",
                                                   fmt::join(steps, ", ")));
      const auto have_ended = [&] {
        return has_stopped() ||
               std::ranges::none_of(srun_steps(), [&](const auto& step) { return has(steps, step); });
      };
      if (!await(grace, have_ended)) return;
      narrate_(fmt::format("the steps ended after {:.1f} s", seconds_since(began_)));
      if (await(std::min(grace, deadline_in(seconds_for_script)), [&] { return has_stopped(); })) return;
    }
    if (!is_in("RUNNING") || interruption_.signal()) return;
    signal_running({"--full", "--signal=INT"},
                   "only this reaches a program that the batch script started without srun");
    await(grace, [&] { return has_stopped(); });
  }

  Status judge_nodes(SlurmNodes before) {
    std::vector<std::string> in_service;
    Status verdict = Status::pass;
    for (const auto& [name, node] : nodes_now()) {
      if (!node.is_out_of_service()) {
        in_service.push_back(name);
      } else if (before[name].is_out_of_service()) {
        narrate_(fmt::format("{} is {}, and was out of service before", name, node.describe_state()));
      } else {
        narrate_(fmt::format("{} is now {}; `gpuvet holders` there names the next step", name,
                             node.describe_state()));
        verdict = Status::fail;
      }
    }
    if (!in_service.empty()) narrate_("not drained: " + compress_hostlist(in_service));
    return verdict;
  }

  std::string job_;
  Interruption& interruption_;
  const std::function<void(const std::string&)>& narrate_;
  Slurm watcher_{60, interruption_.descriptor()};
  Clock::time_point began_ = Clock::now();
  std::vector<QueuedJob> parts_;
  std::set<std::string> nodes_;
};

}  // namespace

Status cancel_job(const std::string& job, double grace_seconds, Interruption& interruption,
                  const std::function<void(const std::string&)>& narrate) {
  return Cancellation{job, interruption, narrate}.run(grace_seconds);
}

}  // namespace gpuvet
