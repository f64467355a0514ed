#include "harness/teardown/experiment.hpp"

#include <csignal>

#include "harness/job/job.hpp"
#include "harness/node/holders.hpp"
#include "harness/node/nvml_view.hpp"
#include "harness/node/ownership.hpp"
#include "harness/process/tree.hpp"
#include "harness/support/ranges.hpp"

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
    for (const auto& gpu : experiment.victim.gpus) {
      const auto* device = nvml_device_of(gpu, experiment.idle);
      seen_.memory.push_back({.gpu = gpu, .minor = device == nullptr ? std::nullopt : device->minor});
      if (const auto minor = seen_.memory.back().minor) minors_.push_back(*minor);
    }
  }

  Aftermath run() {
    take_baseline();
    Job victim{experiment_.leader, experiment_.victim, experiment_.paths.shared_memory()};
    seen_.setback = victim.await_ranks();
    if (seen_.setback) return seen_;

    for (std::size_t rank = 0; auto& trace : seen_.memory) {
      trace.held_bytes = victim.report().ranks[rank++].held_bytes;
      trace.during = read_usage(nvml_, trace.gpu.id());
    }
    seen_.shared_memory = gpu_shared_memory(descendants_of(getpid()), experiment_.paths.shared_memory());
    signalled_ = Clock::now();
    victim.launcher().signal(experiment_.signal);
    watch(victim);

    seen_.victim = victim.report();
    if (!seen_.seconds_to_memory_back) look_for_intruders();
    for (const auto& file : seen_.shared_memory) unlink(file.c_str());
    return seen_;
  }

 private:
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

  void watch(Job& victim) {
    const auto deadline = deadline_in(experiment_.patience);
    std::optional<Deadline> orphans_due;
    for (bool is_last_look = false; !is_last_look;) {
      is_last_look = has_passed(deadline);
      victim.update();
      if (victim.report().exit_status && !orphans_due) orphans_due = deadline_in(seconds_for_orphans);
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
      const bool holds_gpu = has(seen_.holders, process.pid, &Holder::pid);
      if (!holds_gpu && !process.is_exiting) seen_.orphans.push_back(process);
      if (experiment_.signal == SIGKILL || seen_.holders.empty()) kill(process.pid, SIGKILL);
    }
  }

  void look() {
    seen_.survivors =
        those(descendants_of(getpid()), [](const Process& process) { return !process.is_dead(); });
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

  void look_for_intruders() {
    for (const auto& holder : find_occupants(experiment_.paths, minors_).holders) {
      if (!holder.uses_cuda || has(seen_.survivors, holder.pid, &Process::pid)) continue;
      for (auto& trace : seen_.memory) {
        if (has(holder.minors, trace.minor) && !trace.after.compute_pids.empty()) trace.intruder = holder;
      }
    }
  }

  const Experiment& experiment_;
  NvmlApi nvml_;
  std::vector<int> minors_;
  Clock::time_point signalled_;
  Aftermath seen_;
};

}  // namespace

Aftermath run_experiment(const Experiment& experiment) { return Observer{experiment}.run(); }

}  // namespace gpuvet
