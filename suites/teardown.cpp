// Does a cancelled job leave the node clean?
#include <fmt/ranges.h>

#include <csignal>
#include <map>

#include "harness/base/process/signals.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/experiments/job/job.hpp"
#include "harness/experiments/teardown.hpp"
#include "harness/model/ownership.hpp"
#include "harness/model/topology.hpp"
#include "harness/observe/holders.hpp"
#include "harness/platform/nvidia/nvml_api.hpp"
#include "harness/run/check.hpp"

namespace gpuvet {
namespace {

constexpr double most_patience = 20;
constexpr std::string_view in_pid_namespace = "_pid";

const std::vector<std::pair<std::string, Linger>> scenarios{{"idle", Linger::idle},
                                                            {"kernel", Linger::in_kernel},
                                                            {"forked_child", Linger::with_forked_child},
                                                            {"all_reduce", Linger::in_all_reduce}};

/// Each signal reaches every GPU. SIGINT also reaches an all-reduce over all of them, and the other two one
/// over half of them each.
std::vector<Variant> every_scenario(int signal) {
  std::vector<Variant> variants;
  for (const auto& [name, linger] : scenarios) {
    Variant variant{.name = name, .team = signal_name(signal)};
    if (linger == Linger::in_all_reduce) {
      variant.needs = {"peer.integrity", "nccl.all_reduce"};
      variant.team = signal == SIGINT ? "SIGINT in all_reduce" : "all_reduce";
      variant.fewest_gpus = 2;
    }
    variants.push_back(variant);
    variant.modes = Modes::containers;
    variant.name += in_pid_namespace;
    variant.team += in_pid_namespace;
    variants.push_back(variant);
  }
  return variants;
}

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

class Teardown : public Check {
 protected:
  void interrupt_a_job(int signal) {
    const auto linger = std::ranges::find_if(scenarios, [&](const auto& one) {
                          return variant().starts_with(one.first);
                        })->second;
    const auto sums = linger == Linger::in_all_reduce ? Sums::one : Sums::none;
    if (const auto reason = why_no_peers(owned()); reason && sums != Sums::none) GTEST_SKIP() << *reason;

    const auto after = run_experiment({.leader = launch(variant().ends_with(in_pid_namespace)),
                                       .gpus = gpus(),
                                       .signal = signal,
                                       .patience = patience(),
                                       .paths = situation().paths,
                                       .idle = host()},
                                      job(sums, linger));
    if (after.setback) return report(*after.setback);
    if (gpus().size() < owned().size()) note("on " + labels_of(gpus()));
    measure_times(after);
    for (const auto& found : wrong_sums(after.victim, gpus())) fail(found);
    if (!has_setback() && signal != SIGKILL) judge_delivery(after.victim, signal);
    if (!has_setback()) judge_processes(after, signal);
    if (!has_setback()) judge_shared_memory(after, signal);
    if (!has_setback()) judge_memory(after, signal);
    // Starting NCCL takes seconds. At `standard`, the next signals' jobs show that it works after SIGINT.
    if (!has_setback())
      start_afresh(signal == SIGINT && situation().level < Level::long_ ? Sums::none : sums);
  }

  void interrupt_users_command() {
    const auto& command = situation().command;
    if (host().environment.shares_gpus)
      return cannot_tell("the GPU is shared through MPS or shards, and killing a client can harm the others");
    const auto after = run_experiment(
        {.leader = mode() == Mode::host ? Command{.words = command.words}
                                        : situation().container.command(mode(), {}, command.words),
         .gpus = owned(),
         .signal = command.signal,
         .patience = patience(),
         .paths = situation().paths,
         .idle = host()},
        timeout(), command.seconds_to_steady);
    if (after.setback) return report(*after.setback);

    measure_times(after);
    if (!after.victim.exit_status) judge_deafness(after, command.signal);
    if (!has_setback()) judge_processes(after, command.signal);
    if (!has_setback()) judge_shared_memory(after, command.signal);
    if (!has_setback()) judge_memory(after, command.signal);
    if (has_setback()) return;
    note(fmt::format("on {} it {}; its processes were gone after {:.2f} s, and its GPU memory after {:.2f} s",
                     signal_name(command.signal), after.victim.exit_status->describe(),
                     after.seconds_to_no_processes.value_or(patience()),
                     after.seconds_to_memory_back.value_or(patience())));
  }

 private:
  [[nodiscard]] bool is_users_command() const { return !situation().command.words.empty(); }

  [[nodiscard]] double patience() const {
    return is_users_command() ? situation().command.grace_seconds : std::min(timeout(), most_patience);
  }

  /// What our own job leaves behind is the node's doing. What the user's leaves is the program's.
  [[nodiscard]] Finding blaming(Finding found, const std::string& advice_to_user) const {
    return is_users_command() ? found.advising(Action::fix_job, advice_to_user) : found;
  }

  void judge_deafness(const Aftermath& after, int signal) {
    auto deaf = finding(
        "teardown.signal-ignored",
        fmt::format("the command was still running {:g} s after {}", patience(), signal_name(signal)));
    if (!after.holders.empty()) {
      const auto* why = std::array{"never got it, or it would have died", "ignores it",
                                   "has a handler for it, but did not exit"}
                            .at(static_cast<std::size_t>(after.disposition));
      deaf.message += fmt::format("; {} holds a GPU and {}", describe(after.holders.front()), why);
    }
    if (after.disposition != Disposition::by_default)
      deaf.remedy =
          "Have the program exit on this signal, and every wrapper around it `exec` it or forward the "
          "signal.";
    fail(deaf);
  }

  Command launch(bool own_pid_namespace) {
    if (mode() == Mode::host) return helper_command("job");
    // A killed runtime leaves its unpacked image behind, and these must not pile up.
    auto container = situation().container;
    container.scratch = unpacked_.emplace("launch", container.scratch).path();
    return container.helper_command(
        mode(), "job", own_pid_namespace ? std::vector<std::string>{"--pid"} : std::vector<std::string>{});
  }

  void measure_times(const Aftermath& after) {
    for (const auto& [name, seconds] : {std::pair{"processes_gone", after.seconds_to_no_processes},
                                        std::pair{"holders_gone", after.seconds_to_no_holders},
                                        std::pair{"memory_released", after.seconds_to_memory_back},
                                        std::pair{"shared_memory_gone", after.seconds_to_no_shared_memory}}) {
      if (seconds) measure({.name = name, .value = *seconds, .unit = "s", .max = patience()});
    }
  }

  // The driver cleans up after any death, so memory that comes back does not show that a handler ran.
  void judge_delivery(const JobReport& victim, int signal) {
    const auto handlers =
        static_cast<std::size_t>(std::ranges::count(victim.ranks, signal, &RankReport::handled_signal));
    measure({.name = "handlers_ran", .value = static_cast<double>(handlers), .unit = "count"});
    if (victim.handled_signal != signal) {
      return fail(
          finding("teardown.signal-ignored",
                  fmt::format("{} to the launched process did not reach the job's handler within {:g} s",
                              signal_name(signal), patience())));
    }
    for (const auto& rank : victim.ranks) {
      if (rank.handled_signal == signal) continue;
      const Activity waiting{.what = "waiting for " + signal_name(signal), .gpu = rank.activity.gpu};
      return report(rank.exit_status ? diagnose_death(*rank.exit_status, rank.output, waiting)
                                     : diagnose_hang(patience(), waiting));
    }
    note(fmt::format("{} reached the leader and {}", signal_name(signal), counted(handlers, "rank")));
  }

  void judge_processes(const Aftermath& after, int signal) {
    const auto late = fmt::format("{:g} s after {}", patience(), signal_name(signal));
    for (const auto& holder : after.holders) {
      auto leftover = blaming(
          finding("teardown.leftover-process", fmt::format("{} still held a GPU {}", describe(holder), late)),
          "Have the program end its children before it exits. Even one that never uses CUDA pins the GPU's "
          "memory.");
      const auto held = those(after.memory, [&](const MemoryTrace& trace) {
        return has(holder.minors, trace.minor) && !trace.is_back();
      });
      if (const auto gpu = one_gpu_among(each(held, &MemoryTrace::gpu))) leftover.on(*gpu);
      fail(leftover);
    }
    if (!after.holders.empty()) return;
    const auto names = [](const std::vector<Process>& processes) {
      return fmt::to_string(fmt::join(each(processes, &Process::name), ", "));
    };
    // A task that is stuck while closing its files no longer shows any.
    if (const auto stuck = those(after.survivors, &Process::is_exiting); !stuck.empty()) {
      return fail(finding("teardown.leftover-process",
                          fmt::format("{} had not finished exiting {}", names(stuck), late)));
    }
    const auto& strays = after.survivors.empty() ? after.orphans : after.survivors;
    if (strays.empty()) return;
    warn(finding("teardown.leftover-process", fmt::format("{} to the launched process left {} running",
                                                          signal_name(signal), names(strays)))
             .advising(Action::fix_config,
                       "Use ProctrackType=proctrack/cgroup, so that Slurm ends all of a job's processes. "
                       "Outside Slurm, kill the process group."));
  }

  void judge_shared_memory(const Aftermath& after, int signal) {
    if (after.shared_memory.empty()) return;
    const auto left =
        finding("teardown.shm-left",
                fmt::format("{} stayed after {}, such as {}", counted(after.shared_memory.size(), "segment"),
                            signal_name(signal), after.shared_memory.begin()->string()));
    // After SIGKILL no program could have removed them.
    signal == SIGKILL ? warn(left)
                      : fail(blaming(left, "Have the program abort its NCCL communicators before it exits."));
  }

  void judge_memory(const Aftermath& after, int signal) {
    for (const auto& trace : after.memory) {
      const auto& label = trace.gpu.label;
      if (is_unsupported(trace.before.memory_result) || trace.before.is_numa_memory) {
        GTEST_SKIP() << "the job ended cleanly, but the driver cannot show whether its memory came back";
      }
      if (const int result =
              std::max({trace.before.memory_result, trace.during.memory_result, trace.after.memory_result});
          result != 0) {
        cannot_tell(fmt::format("reading {}'s memory gave {}", label, describe_nvml_result(result)));
      } else if (trace.during.used_bytes < trace.before.used_bytes + (trace.held_bytes / 2)) {
        cannot_tell(fmt::format("NVML did not show the {} that the job took on {}",
                                mebibytes(trace.held_bytes), label));
      } else if (!trace.is_back() && trace.intruder) {
        report(Setback::doubt(finding("runtime.device-busy",
                                      fmt::format("{} began to use {}", describe(*trace.intruder), label))
                                  .on(trace.gpu)));
      } else if (!trace.is_back()) {
        fail(finding("teardown.memory-not-released",
                     fmt::format("{} of {}'s memory was still taken {:g} s after {}, with none of the job's "
                                 "processes holding it",
                                 mebibytes(trace.after.used_bytes - trace.before.used_bytes), label,
                                 patience(), signal_name(signal)))
                 .on(trace.gpu));
      }
    }
  }

  void start_afresh(Sums sums) {
    const auto [fresh, setback] = run_job(launch(false), job(sums), situation().paths.shared_memory());
    if (setback) return report(*setback);
    for (const auto& found : wrong_sums(fresh, gpus())) fail(found);
    note(sums == Sums::none ? "a fresh context works" : "a fresh context and all-reduce work");
  }

  std::optional<ScratchFolder> unpacked_;
};

CheckSpec teardown_at(Level level, int signal) {
  // Once the node is dirty, further victims would only find it so.
  return {.stage = Stage::teardown,
          .work = Work::launching,
          .level = level,
          .needs = {"teardown.sig*"},
          .variants = every_scenario(signal),
          .timeout = 90,
          .timed_phases = 4};
}

GPUVET_CHECK_F(Teardown, teardown, sigint, teardown_at(Level::quick, SIGINT)) { interrupt_a_job(SIGINT); }
GPUVET_CHECK_F(Teardown, teardown, sigterm, teardown_at(Level::standard, SIGTERM)) {
  interrupt_a_job(SIGTERM);
}
GPUVET_CHECK_F(Teardown, teardown, sigkill, teardown_at(Level::standard, SIGKILL)) {
  interrupt_a_job(SIGKILL);
}

GPUVET_CHECK_F(Teardown, teardown, command, .stage = Stage::teardown, .work = Work::launching,
               .occasion = Occasion::user_command, .timeout = 600, .timed_phases = 1) {
  interrupt_users_command();
}

}  // namespace
}  // namespace gpuvet
