#include "harness/judge/teardown.hpp"
#include <fmt/ranges.h>
#include <algorithm>
#include <array>
#include "harness/base/process/signals.hpp"
#include "harness/base/text.hpp"
#include "harness/judge/collectives.hpp"
#include "harness/judge/work_errors.hpp"
#include "harness/model/catalogue.hpp"

namespace gpuvet {
namespace {

/// The only one, or the GPU of which all are MIG instances.
std::optional<Gpu> one_gpu_among(const std::vector<Gpu>& gpus) {
  if (gpus.empty() || std::ranges::count(gpus, gpus.front().uuid, &Gpu::uuid) != std::ssize(gpus))
    return std::nullopt;
  auto one = gpus.front();
  if (gpus.size() == 1) return one;
  one.label.resize(one.label.find("_mig"));
  one.mig_uuid.clear();
  return one;
}

class TeardownJudge {
 public:
  TeardownJudge(const TeardownResult& after, int signal, double seconds_to_wait, bool is_users_command,
                const RuntimeFacts& runtime = runtime_facts(""))
      : after_{after},
        signal_{signal},
        seconds_to_wait_{seconds_to_wait},
        is_users_command_{is_users_command},
        runtime_{runtime} {}

  Judgement judge(const std::vector<Gpu>& gpus) {
    measure_times();
    if (is_users_command_) {
      if (!after_.victim.exit_status) judge_ignored_signal();
    } else {
      verdict_.add(judge_sums(after_.victim, gpus));
      if (!verdict_.has_problem() && signal_ != SIGKILL) judge_delivery();
    }
    // Each of these would follow from a problem before it.
    if (!verdict_.has_problem()) judge_processes();
    if (!verdict_.has_problem()) judge_shared_memory();
    if (!verdict_.has_problem()) judge_memory();
    return verdict_;
  }

 private:
  /// What our own job leaves behind is the node's doing. What the user's leaves is the program's.
  [[nodiscard]] Finding with_advice(Finding found, const std::string& advice_to_user) const {
    return is_users_command_ ? found.advising(Action::fix_job, advice_to_user) : found;
  }

  void judge_ignored_signal() {
    auto ignored = finding(codes::teardown_signal_ignored, "the command was still running {:g} s after {}",
                           seconds_to_wait_, signal_name(signal_));
    if (!after_.holders.empty()) {
      const auto* why = std::array{"never got it, or it would have died", "ignores it",
                                   "has a handler for it, but did not exit"}
                            .at(static_cast<std::size_t>(after_.disposition));
      ignored.message += fmt::format("; {} holds a GPU and {}", describe(after_.holders.front()), why);
    }
    if (after_.disposition != Disposition::by_default)
      ignored.remedy =
          "Have the program exit on this signal, and every wrapper around it `exec` it or forward the "
          "signal.";
    verdict_.fail(ignored);
  }

  void measure_times() {
    for (const auto& [name, seconds] :
         {std::pair{"processes_gone", after_.seconds_to_no_processes},
          std::pair{"holders_gone", after_.seconds_to_no_holders},
          std::pair{"memory_released", after_.seconds_to_memory_back},
          std::pair{"shared_memory_gone", after_.seconds_to_no_shared_memory}}) {
      if (seconds) verdict_.measure({.name = name, .value = *seconds, .unit = "s", .max = seconds_to_wait_});
    }
  }

  [[nodiscard]] Finding handler_not_reached() const {
    const auto& status = after_.victim.exit_status;
    if (!status || !after_.seconds_to_no_processes) {
      return finding(codes::teardown_signal_ignored,
                     "{} to the launched process did not reach the job's handler within {:g} s",
                     signal_name(signal_), seconds_to_wait_);
    }
    auto killed =
        finding(codes::teardown_signal_ignored,
                "{} ended the job after {:.2f} s, and its handler did not run; the launched process {}",
                signal_name(signal_), *after_.seconds_to_no_processes, status->describe());
    if (signal_ == SIGINT && !runtime_.kills_on_sigint.empty()) killed.remedy = runtime_.kills_on_sigint;
    return killed;
  }

  // The driver cleans up after any death, so memory that comes back does not show that a handler ran.
  void judge_delivery() {
    const auto handlers = static_cast<std::size_t>(
        std::ranges::count(after_.victim.ranks, signal_, &RankReport::handled_signal));
    verdict_.measure({.name = "handlers_ran", .value = static_cast<double>(handlers), .unit = "count"});
    if (after_.victim.handled_signal != signal_) {
      verdict_.fail(handler_not_reached());
      return;
    }
    for (const auto& rank : after_.victim.ranks) {
      if (rank.handled_signal == signal_) continue;
      const Activity waiting{.what = "waiting for " + signal_name(signal_), .gpu = rank.activity.gpu};
      verdict_.add_problem(
          judge_work_error(rank.exit_status ? WorkError::early_exit(*rank.exit_status, rank.output, waiting)
                                            : WorkError::timeout(seconds_to_wait_, waiting)));
      return;
    }
    verdict_.note(
        fmt::format("{} reached the leader and {}", signal_name(signal_), counted(handlers, "rank")));
  }

  void judge_processes() {
    const auto late = fmt::format("{:g} s after {}", seconds_to_wait_, signal_name(signal_));
    for (const auto& holder : after_.holders) {
      auto leftover = with_advice(
          finding(codes::teardown_leftover_process, "{} still held a GPU {}", describe(holder), late),
          "Have the program end its children before it exits. Even one that never uses CUDA pins the GPU's "
          "memory.");
      const auto held = filtered(after_.memory, [&](const MemoryTrace& trace) {
        return has(holder.minors, trace.minor) && !trace.is_back();
      });
      if (const auto gpu = one_gpu_among(mapped(held, &MemoryTrace::gpu))) leftover.on(*gpu);
      verdict_.fail(leftover);
    }
    if (!after_.holders.empty()) return;
    const auto names = [](const std::vector<Process>& processes) {
      return fmt::to_string(fmt::join(mapped(processes, &Process::name), ", "));
    };
    // A task that is stuck while closing its files no longer shows any.
    if (const auto stuck = filtered(after_.survivors, &Process::is_exiting); !stuck.empty()) {
      verdict_.fail(
          finding(codes::teardown_leftover_process, "{} had not finished exiting {}", names(stuck), late));
      return;
    }
    if (!runtime_.outlives_launcher.empty() && after_.outlived_launcher) {
      verdict_.warn(finding(codes::teardown_leftover_process,
                            "after {} to {}, the container went on running and held its GPUs",
                            signal_name(signal_), runtime_.title)
                        .advising(Action::fix_config, runtime_.outlives_launcher));
      return;
    }
    const auto& strays = after_.survivors.empty() ? after_.orphans : after_.survivors;
    if (strays.empty()) return;
    verdict_.warn(
        finding(codes::teardown_leftover_process, "{} to the launched process left {} running",
                signal_name(signal_), names(strays))
            .advising(Action::fix_config,
                      "Use ProctrackType=proctrack/cgroup, so that Slurm ends all of a job's processes. "
                      "Outside Slurm, kill the process group."));
  }

  void judge_shared_memory() {
    if (after_.shared_memory.empty()) return;
    const auto left = finding(codes::teardown_shm_left, "{} stayed after {}, such as {}",
                              counted(after_.shared_memory.size(), "segment"), signal_name(signal_),
                              after_.shared_memory.begin()->string());
    // After SIGKILL no program could have removed them.
    if (signal_ == SIGKILL) {
      verdict_.warn(left);
    } else {
      verdict_.fail(with_advice(left, "Have the program abort its NCCL communicators before it exits."));
    }
  }

  void judge_memory() {
    for (const auto& trace : after_.memory) {
      const auto& label = trace.gpu.label;
      if (is_unsupported(trace.before.memory_result) || trace.before.is_numa_memory) {
        verdict_.skip("the job ended cleanly, but the driver cannot show whether its memory came back");
        return;
      }
      const std::array results{trace.before.memory_result, trace.during.memory_result,
                               trace.after.memory_result};
      const int* fatal = find_by(results, true, is_fatal_result);
      const int result = fatal != nullptr ? *fatal : std::ranges::max(results);
      const auto unread = fmt::format("reading {}'s memory gave {}", label, describe_nvml_result(result));
      if (fatal != nullptr) {
        verdict_.fail(fatal_result_finding(result, unread).on(trace.gpu));
      } else if (result != 0) {
        verdict_.cannot_tell(unread);
      } else if (trace.during.used_bytes < trace.before.used_bytes + (trace.held_bytes / 2)) {
        verdict_.cannot_tell(fmt::format("NVML did not show the {} that the job took on {}",
                                         mebibytes(trace.held_bytes), label));
      } else if (!trace.is_back() && trace.other_user) {
        verdict_.add_problem(Problem::inconclusive(
            finding(codes::runtime_device_busy, "{} began to use {}", describe(*trace.other_user), label)
                .on(trace.gpu)));
      } else if (!trace.is_back() && trace.has_graphics()) {
        verdict_.cannot_tell(fmt::format(
            "{} more of {}'s memory is in use than before the job, but a desktop may have taken it",
            mebibytes(trace.after.used_bytes - trace.before.used_bytes), label));
      } else if (!trace.is_back()) {
        verdict_.fail(finding(codes::teardown_memory_not_released,
                              "{} of {}'s memory was still taken {:g} s after {}, with none of the job's "
                              "processes holding it",
                              mebibytes(trace.after.used_bytes - trace.before.used_bytes), label,
                              seconds_to_wait_, signal_name(signal_))
                          .on(trace.gpu));
      }
    }
  }

  const TeardownResult& after_;
  int signal_;
  double seconds_to_wait_;
  bool is_users_command_;
  const RuntimeFacts& runtime_;
  Judgement verdict_;
};

}  // namespace

Judgement judge_own_job(const TeardownResult& after, const std::vector<Gpu>& gpus, int signal,
                        double seconds_to_wait, const RuntimeFacts& runtime) {
  return TeardownJudge{after, signal, seconds_to_wait, false, runtime}.judge(gpus);
}

Judgement judge_users_command(const TeardownResult& after, const UserCommand& command) {
  auto verdict = TeardownJudge{after, command.signal, command.grace_seconds, true}.judge({});
  if (verdict.has_problem()) return verdict;
  return verdict.note(
      fmt::format("on {} it {}; its processes were gone after {:.2f} s, and its GPU memory after {:.2f} s",
                  signal_name(command.signal), after.victim.exit_status->describe(),
                  after.seconds_to_no_processes.value_or(command.grace_seconds),
                  after.seconds_to_memory_back.value_or(command.grace_seconds)));
}

}  // namespace gpuvet
