#include "harness/experiments/teardown.hpp"

#include <fmt/format.h>

#include <csignal>

#include "harness/base/process/tree.hpp"
#include "harness/base/ranges.hpp"
#include "harness/experiments/job/job.hpp"
#include "harness/model/evidence.hpp"
#include "harness/model/ownership.hpp"
#include "harness/model/user_command.hpp"
#include "harness/observe/holders.hpp"
#include "harness/observe/nvml_view.hpp"

namespace gpuvet {
namespace {

/// For earlier checks' memory to go, so that it does not inflate the baseline.
constexpr double seconds_to_settle = 2;
/// For the launched process's descendants to follow it.
constexpr double seconds_for_orphans = 0.5;

constexpr std::uint64_t idle_wander = std::uint64_t{4} << 20U;

class Observer {
 public:
  explicit Observer(const Experiment& experiment) : experiment_{experiment} {
    nvml_.init();
    for (const auto& gpu : experiment.gpus) {
      const auto* device = nvml_device_of(gpu, experiment.idle);
      seen_.memory.push_back({.gpu = gpu, .minor = device == nullptr ? std::nullopt : device->minor});
      if (const auto minor = seen_.memory.back().minor) minors_.push_back(*minor);
    }
  }

  TeardownResult run(const JobSpec& spec) {
    take_baseline();
    Job victim{experiment_.leader, spec, experiment_.paths.shared_memory()};
    seen_.error = victim.await_ranks();
    if (seen_.error) return seen_;

    for (std::size_t rank = 0; auto& trace : seen_.memory) {
      trace.held_bytes = victim.report().ranks[rank++].held_bytes;
      trace.during = read_usage(nvml_, trace.gpu.id());
    }
    interrupt(victim.launcher(), [&] { victim.update(); });
    seen_.victim = victim.report();
    return seen_;
  }

  TeardownResult run(double seconds_to_start, double seconds_to_steady) {
    take_baseline();
    adopt_orphans();
    Child program{experiment_.leader};
    seen_.error = await_steady_use(program, seconds_to_start, seconds_to_steady);
    if (!seen_.error) {
      std::erase_if(seen_.memory, [](const MemoryTrace& trace) { return !is_in_use(trace); });
      for (auto& trace : seen_.memory) {
        trace.during = trace.after;
        trace.held_bytes =
            trace.during.used_bytes - std::min(trace.before.used_bytes, trace.during.used_bytes);
      }
      interrupt(program, [&] { Child::wait_for_news({&program}); });
    }
    seen_.victim = {.exit_status = program.exit_status(), .output = program.output()};
    program.end(experiment_.paths.shared_memory());
    end_process_tree(getpid(), experiment_.paths.shared_memory());
    return seen_;
  }

 private:
  /// An open device file alone may be a program that has only counted the GPUs. Where NVML tells nothing, it
  /// must do.
  static bool is_in_use(const MemoryTrace& trace) {
    return trace.after.memory_result != 0 || !trace.after.compute_pids.empty() ||
           trace.after.used_bytes > trace.before.used_bytes + idle_wander;
  }

  std::optional<WorkError> await_steady_use(Child& program, double seconds_to_start,
                                            double seconds_to_steady) {
    const auto deadline = deadline_in(seconds_to_start);
    std::optional<Deadline> due_anyway;
    auto steady = Deadline::max();
    for (std::vector<std::uint64_t> earlier;
         !has_passed(std::min(steady, due_anyway.value_or(Deadline::max())));) {
      Child::wait_for_news({&program});
      look();
      if (const auto& status = program.exit_status()) {
        return WorkError::other(fmt::format("the command {} before it could be interrupted{}",
                                            status->describe(), last_line_suffix(program.output())));
      }
      if (!has(seen_.holders, true, &GpuProcess::uses_cuda) ||
          std::ranges::none_of(seen_.memory, is_in_use)) {
        if (has_passed(deadline))
          return WorkError::other(fmt::format("the command held no GPU after {:g} s", seconds_to_start));
        steady = Deadline::max();
        due_anyway.reset();
        earlier.clear();
        continue;
      }
      const auto used = mapped(seen_.memory, [](const MemoryTrace& trace) { return trace.after.used_bytes; });
      if (std::exchange(earlier, used) != used) steady = deadline_in(seconds_to_steady);
      if (!due_anyway) due_anyway = deadline_in(seconds_to_steady + UserCommand::longest_unsteady_seconds);
    }
    return std::nullopt;
  }

  void interrupt(const Child& launcher, const std::function<void()>& wait_a_moment) {
    seen_.shared_memory = gpu_shared_memory(descendants_of(getpid()), experiment_.paths.shared_memory());
    seen_.seconds_to_no_processes = seen_.seconds_to_no_holders = std::nullopt;
    seen_.seconds_to_memory_back = seen_.seconds_to_no_shared_memory = std::nullopt;
    signalled_ = Clock::now();
    launcher.signal(experiment_.signal);
    watch(launcher, wait_a_moment);
    if (!seen_.holders.empty())
      seen_.disposition = disposition_of(seen_.holders.front().pid, experiment_.signal);
    if (!seen_.seconds_to_memory_back) look_for_other_users();
    for (const auto& file : seen_.shared_memory) unlink(file.c_str());
  }

  void take_baseline() {
    poll_until(deadline_in(seconds_to_settle), [&] {
      bool is_idle = true;
      for (auto& trace : seen_.memory) {
        trace.before = read_usage(nvml_, trace.gpu.id());
        const auto idle = usage_of(trace.gpu, experiment_.idle).value_or(Usage{});
        is_idle = is_idle && trace.before.used_bytes <= idle.used_bytes + idle_wander;
      }
      return is_idle;
    });
  }

  void watch(const Child& launcher, const std::function<void()>& wait_a_moment) {
    const auto deadline = deadline_in(experiment_.seconds_to_wait);
    std::optional<Deadline> orphans_due;
    for (bool is_last_look = false; !is_last_look;) {
      is_last_look = has_passed(deadline);
      wait_a_moment();
      if (launcher.exit_status() && !orphans_due) orphans_due = deadline_in(seconds_for_orphans);
      const bool are_orphans_due = orphans_due && has_passed(*orphans_due);
      look();
      if (are_orphans_due) {
        end_orphans();
        orphans_due = Deadline::max();
      }
      // With every process gone, nobody is left to remove a file.
      if (orphans_due && seen_.seconds_to_no_processes && seen_.seconds_to_memory_back) return;
    }
  }

  /// Slurm's SIGKILL goes to every process of a job. After any other signal, a holder must end by itself.
  void end_orphans() {
    for (const auto& process : seen_.survivors) {
      const bool holds_gpu = has(seen_.holders, process.pid, &GpuProcess::pid);
      if (holds_gpu && !process.is_exiting) seen_.outlived_launcher = true;
      if (!holds_gpu && !process.is_exiting) seen_.orphans.push_back(process);
      if (experiment_.signal == SIGKILL || seen_.holders.empty()) kill(process.pid, SIGKILL);
    }
  }

  void look() {
    seen_.survivors =
        filtered(descendants_of(getpid()), [](const Process& process) { return !process.is_dead(); });
    seen_.holders = find_holders(seen_.survivors, experiment_.paths, minors_).holders;
    for (auto& trace : seen_.memory) trace.after = read_usage(nvml_, trace.gpu.id());
    std::erase_if(seen_.shared_memory, [](const fs::path& file) { return !path_exists(file); });

    const auto is_settled = [](const MemoryTrace& trace) {
      return trace.is_back() || trace.before.is_numa_memory;
    };
    stop_watch(seen_.seconds_to_no_processes, seen_.survivors.empty());
    stop_watch(seen_.seconds_to_no_holders, seen_.holders.empty());
    stop_watch(seen_.seconds_to_memory_back, std::ranges::all_of(seen_.memory, is_settled));
    stop_watch(seen_.seconds_to_no_shared_memory, seen_.shared_memory.empty());
  }

  void stop_watch(std::optional<double>& seconds, bool is_clean) const {
    if (!is_clean) seconds.reset();
    if (is_clean && !seconds) seconds = seconds_since(signalled_);
  }

  void look_for_other_users() {
    for (const auto& holder : find_gpu_processes(experiment_.paths, minors_).holders) {
      if (!holder.uses_cuda || has(seen_.survivors, holder.pid, &Process::pid)) continue;
      for (auto& trace : seen_.memory) {
        if (has(holder.minors, trace.minor) && !trace.after.compute_pids.empty()) trace.other_user = holder;
      }
    }
  }

  const Experiment& experiment_;
  NvmlApi nvml_;
  std::vector<int> minors_;
  Clock::time_point signalled_;
  TeardownResult seen_;
};

}  // namespace

TeardownResult run_experiment(const Experiment& experiment, const JobSpec& victim) {
  return Observer{experiment}.run(victim);
}

TeardownResult run_experiment(const Experiment& experiment, double seconds_to_start,
                              double seconds_to_steady) {
  return Observer{experiment}.run(seconds_to_start, seconds_to_steady);
}

}  // namespace gpuvet
