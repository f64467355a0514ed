// Does a cancelled job leave the node clean?
#include "harness/judge/teardown.hpp"
#include <algorithm>
#include "harness/base/process/signals.hpp"
#include "harness/experiments/job/job.hpp"
#include "harness/experiments/teardown.hpp"
#include "harness/judge/collectives.hpp"
#include "harness/model/ownership.hpp"
#include "harness/model/topology.hpp"
#include "harness/platform/containers/runtime.hpp"
#include "harness/run/check.hpp"

namespace gpuvet {
namespace {

constexpr double longest_teardown_wait = 20;
/// Long enough to be seen, where the container goes on after its launcher was killed.
constexpr double seconds_to_outlive_launcher = 5;
constexpr std::string_view in_pid_namespace = "_pid";

const std::vector<std::pair<std::string, SignalWait>> scenarios{
    {"idle", SignalWait::idle},
    {"kernel", SignalWait::in_kernel},
    {"forked_child", SignalWait::with_forked_child},
    {"all_reduce", SignalWait::in_all_reduce}};

/// Each signal reaches every GPU. SIGINT also reaches an all-reduce over all of them, and the other two one
/// over half of them each.
std::vector<Variant> every_scenario(int signal) {
  std::vector<Variant> variants;
  for (const auto& [name, signal_wait] : scenarios) {
    Variant variant{.name = name, .team = signal_name(signal)};
    if (signal_wait == SignalWait::in_all_reduce) {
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

class Teardown : public Check {
 protected:
  void interrupt_a_job(int signal) {
    const auto signal_wait = std::ranges::find_if(scenarios, [&](const auto& one) {
                               return variant().starts_with(one.first);
                             })->second;
    const auto sums = signal_wait == SignalWait::in_all_reduce ? Sums::one : Sums::none;
    if (const auto reason = why_no_peers(owned()); reason && sums != Sums::none) GTEST_SKIP() << *reason;

    const double seconds_to_wait = std::min(timeout(), longest_teardown_wait);
    auto victim = job(sums, signal_wait);
    if (signal == SIGKILL) victim.seconds_without_input = seconds_to_outlive_launcher;
    const auto after = run_experiment({.leader = job_leader(variant().ends_with(in_pid_namespace)),
                                       .gpus = gpus(),
                                       .signal = signal,
                                       .seconds_to_wait = seconds_to_wait,
                                       .paths = settings().paths,
                                       .idle = host()},
                                      victim);
    if (after.error) return record_problem(*after.error);
    if (gpus().size() < owned().size()) note("on " + labels_of(gpus()));
    const auto verdict = record(judge_own_job(after, gpus(), signal, seconds_to_wait, runtime_facts(node())));
    EXPECT_THAT(verdict, HasNoError());
    if (is_problem(verdict.status)) return;

    // Starting NCCL takes seconds. At `standard`, the next signals' jobs show that it works after SIGINT.
    run_new_job(signal == SIGINT && settings().level < Level::long_ ? Sums::none : sums);
  }

 private:
  Command job_leader(bool own_pid_namespace) {
    if (mode() == Mode::host) return helper_command("job");
    // A killed runtime leaves its unpacked image behind, and these must not pile up.
    auto own = container();
    own.scratch = unpacked_.emplace("launch", own.scratch).path();
    return helper_in_container(own, mode(), "job", {.own_pid_namespace = own_pid_namespace});
  }

  void run_new_job(Sums sums) {
    const auto [fresh, error] = run_job(job_leader(false), job(sums), settings().paths.shared_memory());
    if (error) return record_problem(*error);
    EXPECT_THAT(record(judge_sums(fresh, gpus())), HasNoError());
    note(sums == Sums::none ? "a fresh context works" : "a fresh context and all-reduce work");
  }

  std::optional<ScratchFolder> unpacked_;
};

CheckSpec teardown_at(Level level, int signal) {
  // They need each other: once one job has left something behind, the next would only find the same.
  return {.work = Work::launching,
          .level = level,
          .needs = {"teardown.sig*"},
          .after = {"nccl", "site"},
          .with = "teardown.sigint",
          .uses = {Input::container},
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

GPUVET_CHECK(teardown, command, .work = Work::launching, .condition = Precondition::user_command,
             .with = "teardown.sigint", .uses = {Input::container}, .timeout = 600, .timed_phases = 1) {
  if (host().environment.shares_gpus)
    return cannot_tell("the GPU is shared through MPS or shards, and killing a client can harm the others");
  const auto& command = settings().command;
  const auto leader = mode() == Mode::host
                          ? Command{.words = command.words}
                          : runtime_of(mode()).command(container(), mode(), command.words, {});
  const auto after = run_experiment({.leader = leader,
                                     .gpus = owned(),
                                     .signal = command.signal,
                                     .seconds_to_wait = command.grace_seconds,
                                     .paths = settings().paths,
                                     .idle = host()},
                                    timeout(), command.seconds_to_steady);
  if (after.error) return record_problem(*after.error);
  EXPECT_THAT(record(judge_users_command(after, command)), HasNoError());
}

}  // namespace
}  // namespace gpuvet
