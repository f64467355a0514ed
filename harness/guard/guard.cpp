#include "harness/guard/guard.hpp"

#include <fmt/format.h>

#include <csignal>

#include "harness/base/environment.hpp"
#include "harness/base/hostlist.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/guard/guard_report.hpp"
#include "harness/guard/guarded_command.hpp"
#include "harness/guard/hang_stop.hpp"
#include "harness/guard/leftovers.hpp"
#include "harness/guard/requeue.hpp"
#include "harness/guard/watch_process.hpp"
#include "harness/model/allocation.hpp"
#include "harness/platform/slurm/grant.hpp"
#include "harness/report/files.hpp"
#include "harness/report/terminal.hpp"

namespace gpuvet {
namespace {

constexpr double longest_interval_of_looks = 15;
constexpr double seconds_to_clean_up_after_hang = 30;

class Guard {
 public:
  Guard(const GuardOptions& options, Interruption& interruption)
      : options_{options}, interruption_{interruption} {
    story_.nodes = job_.components.empty() ? std::vector{node_name()} : job_.nodes();
  }

  int run() {
    claim_folder();
    if (job_.restarts > 0) say_as_guard(fmt::format("this is try {} of job {}", job_.restarts + 1, job_.id));
    story_.before = check_nodes("before");
    if (const auto signal = signal_during(story_.before)) {
      story_.was_interrupted = true;
      store_report();
      say_as_guard(fmt::format("the command is not started, since {} came first", signal_name(*signal)));
      return end_like({.signal = *signal});
    }
    store_report();
    if (story_.has_failed()) {
      say_as_guard("the command is not started, since the check failed");
      act_on_failure();
      return exit_not_started;
    }
    run_command();
    attempt("look at the failure", [this] { look_afterwards(); });
    return end_like(*story_.status);
  }

 private:
  /// For work whose failure must not touch the command.
  static void attempt(const char* what, const std::function<void()>& work) {
    try {
      work();
    } catch (const std::exception& error) {
      say_as_guard(fmt::format("cannot {}: {}", what, error.what()));
    }
  }

  /// It may have reached only the check's tasks.
  [[nodiscard]] std::optional<int> signal_during(const std::optional<CheckSummary>& check) const {
    if (const auto signal = interruption_.signal()) return signal;
    return check ? check->fleet.interrupted_by : std::nullopt;
  }

  /// If we are killed, an earlier run's pass must not be taken for ours.
  void claim_folder() const {
    if (!options_.out.empty())
      attempt("keep the earlier reports", [this] { set_earlier_try_aside(options_.out); });
    store_report();
  }

  void store_report() const {
    if (!options_.out.empty())
      attempt("write the report", [this] { write_reports(report_of_story(story_), options_.out); });
  }

  /// A check without steps runs under the script's mask, as the command will. Slurm gives a step its own.
  [[nodiscard]] JobCheckOptions options_for_check() const {
    auto check = options_.check;
    const auto is_count = [](const std::string& word) { return word.starts_with("--expect-gpus"); };
    if (job_.needs_steps() || has(check.arguments, true, is_count)) return check;
    const auto granted = granted_indices(read_grant()).value_or(std::vector<int>{});
    if (const auto count = gpus_chosen_by(variable("CUDA_VISIBLE_DEVICES"), granted.size()))
      check.arguments.push_back(fmt::format("--expect-gpus={}", *count));
    return check;
  }

  std::optional<CheckSummary> check_nodes(const char* stage) const {
    say_as_guard(fmt::format("checking {} {} the command", compress_hostlist(story_.nodes), stage));
    JobCheck check;
    try {
      check = check_job(job_, options_for_check(), interruption_);
    } catch (const std::system_error& error) {
      say_as_guard(std::string{"cannot check the nodes: "} + error.what());
      return CheckSummary{.fleet = unchecked_fleet(story_.nodes)};
    }
    CheckSummary summary{check.fleet(), check.faults_of_nodes(), check.candidates};
    print_as_guard(render_summary(summary.fleet, false));
    if (!check.candidates.empty())
      say_as_guard(
          fmt::format("the all-reduce fails on {}, and too few nodes are left to tell which is at fault",
                      compress_hostlist(check.candidates)));
    if (!options_.out.empty()) {
      attempt("write the nodes' reports", [&] {
        check.store_nodes(fs::path{options_.out} / stage);
        write_reports(summary.fleet, fs::path{options_.out} / stage);
      });
    }
    return summary;
  }

  void run_command() {
    say_as_guard(story_.before->fleet.verdict == Status::pass
                     ? "starting the command"
                     : "starting the command, since an inconclusive check shows no fault");
    logs_.mark_start();
    command_began_ = Clock::now();
    GuardedCommand command{options_.command};
    const double interval = std::clamp(options_.stop_hang.value_or(1e9) / 4, 1.0, longest_interval_of_looks);
    WatchProcess watch{job_, interval, options_.site_file};
    while (!story_.status && !story_.was_stopped_for_hang) {
      story_.status = command.wait_until(deadline_in(1));
      if (story_.status) break;
      watch.update();
      story_.was_stopped_for_hang = options_.stop_hang && watch.seconds_hung() >= *options_.stop_hang;
    }
    story_.watched = watch.finish();
    if (story_.was_stopped_for_hang) {
      say_as_guard(fmt::format("the command has hung for {:g} s, so it is stopped", *options_.stop_hang));
      story_.status = stop_hung_command(command, job_, seconds_to_clean_up_after_hang);
    }
    // `scancel --signal=INT` and sbatch's --signal reach only the tasks of a step. srun then exits with 130.
    const bool got_sigint = story_.status->signal == SIGINT || story_.status->code == 128 + SIGINT;
    story_.was_interrupted = command.was_asked_to_stop() || (got_sigint && !story_.was_stopped_for_hang);
  }

  void look_afterwards() {
    // The job may be about to end, and the command's workers may still be saving their work.
    if (story_.was_interrupted) return store_report();
    if (story_.has_failed()) {
      say_as_guard("the command " + story_.status->describe());
      attempt("read the log", [this] { story_.log = logs_.explain(options_.rules, interruption_); });
    }
    attempt("look for leftover processes", [this] {
      for (const auto& found :
           end_leftovers(job_, options_.paths, seconds_since(command_began_), interruption_)) {
        say_as_guard(fmt::format("on {}, {}", found.subject.node, found.message));
        story_.watched.push_back(found);
      }
    });
    store_report();
    if (!story_.has_failed() || interruption_.signal()) return;
    attempt("check the nodes", [this] { story_.after = check_nodes("after"); });
    store_report();
    if (!signal_during(story_.after)) act_on_failure();
  }

  void act_on_failure() {
    if (const auto& log = story_.log) {
      if (const auto* cause = find_by(log->findings, Severity::error, &Finding::severity))
        print_as_guard(render_finding(*cause, cause->subject.node, false));
      if (const auto& place = log->failed_at)
        say_as_guard(fmt::format("it failed at {}:{}", place->file, place->line));
    }
    const auto blame = story_.blame();
    say_as_guard("whose problem: " + describe_blame(blame));
    if (options_.requeues) requeue_if_right(job_, blame, logs_, interruption_);
  }

  const GuardOptions& options_;
  Interruption& interruption_;
  OwnJob job_ = own_job_in(current_environment());
  JobLogs logs_{job_};
  GuardStory story_;
  Clock::time_point command_began_;
};

}  // namespace

int guard_command(const GuardOptions& options, Interruption& interruption) {
  return Guard{options, interruption}.run();
}

}  // namespace gpuvet
