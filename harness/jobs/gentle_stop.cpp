#include "harness/jobs/gentle_stop.hpp"

#include <fmt/format.h>

#include <csignal>

#include "harness/base/ranges.hpp"
#include "harness/jobs/script_text.hpp"
#include "harness/jobs/signal_rounds.hpp"

namespace gpuvet {
namespace {

/// Each look is a step of the job, so the tasks of a large array get none.
constexpr std::size_t most_parts_to_look_at = 16;
/// Each call of scancel asks the controller for all jobs of the cluster.
constexpr std::size_t most_steps_to_signal_one_by_one = 16;
constexpr double seconds_to_stop_shells = 30;
/// For what is left of a batch script once its steps have ended.
constexpr double seconds_for_script = 2;

}  // namespace

GentleStop::GentleStop(WatchedJob& job, double grace_seconds) : job_{job}, grace_seconds_{grace_seconds} {
  // While the prolog runs there is no program yet.
  const auto running =
      filtered(job.parts(), [](const JobPart& part) { return part.is_running() && part.reason != "Prolog"; });
  for (const auto& part : running) {
    if (job.is_interrupted()) return;
    scripts_.push_back(examine(part, running.size() <= most_parts_to_look_at));
  }
}

GentleStop::Script GentleStop::examine(const JobPart& part, bool may_look_on_node) {
  Script script{.part = part};
  const auto first = may_look_on_node ? look_on_nodes(script) : std::nullopt;
  if (!script.has_batch_script()) return script;
  try {
    if (!text_) text_ = batch_script_of(job_.slurm(), part);
  } catch (const SlurmError&) {
    text_ = "";
  }
  bool waits_for_own_trap = cleans_up_and_exits_on("INT", *text_);
  try {
    if (waits_for_own_trap) waits_for_own_trap = job_.steps_of(part).empty();
  } catch (const SlurmError&) {
    waits_for_own_trap = false;
  }
  const bool is_shell_now = first ? first->role == SeenProcess::Role::shell : stays_a_shell(*text_);
  // After `exec ./other.sh`, the traps are those of the other script.
  const bool is_other_script = first && !first->reads_script;
  if (is_other_script) waits_for_own_trap = false;
  // A STOPPED job is one that an earlier call has left, whose shell must not wake.
  script.is_shell = is_shell_now && (!waits_for_own_trap || part.state != "RUNNING");
  script.deadly_signal = is_other_script ? first->deadly_signal : deadly_signal_for(*text_);
  return script;
}

/// Gives the process of the batch script.
std::optional<SeenProcess> GentleStop::look_on_nodes(Script& script) const {
  try {
    const auto slurm = job_.slurm(seconds_to_look);
    const NodeSteps steps{slurm, script.part};
    const auto processes = processes_in(steps.list(slurm), false);
    const auto* first = find_by(processes, true, &SeenProcess::is_script);
    if (first != nullptr || !script.has_batch_script()) script.steps = steps;
    if (first != nullptr) return *first;
  } catch (const SlurmError& error) {
    if (!job_.is_interrupted()) job_.tell(error.what());
  }
  return std::nullopt;
}

std::vector<JobPart> GentleStop::parts_that_may_succeed() const {
  const auto may_succeed = [](const Script& script) {
    return !script.is_shell && !script.part.is_later_component();
  };
  return mapped(filtered(scripts_, may_succeed), &Script::part);
}

void GentleStop::signal_programs() {
  if (scripts_.empty() || job_.is_interrupted() || !stop_shells()) return;
  std::vector<SeenPart> seen;
  for (const auto& script : scripts_) {
    if (script.steps) seen.push_back({script.part, *script.steps, !script.is_shell});
  }
  const auto missed = signal_in_rounds(job_, seen, grace_seconds_);
  std::erase_if(scripts_,
                [&](const Script& script) { return script.steps && !missed.contains(script.part.id); });
  if (scripts_.empty()) return;

  const auto grace = deadline_in(grace_seconds_);
  try {
    if (!job_.is_interrupted() && interrupt_steps(grace)) signal_scripts(SIGINT, grace);
  } catch (const SlurmError&) {
    if (!job_.is_interrupted()) throw;
  }
  // A stopped shell keeps the job alive, which gives time to a program that only takes SIGTERM.
  signal_scripts(SIGTERM, deadline_in(std::min(grace_seconds_, most_seconds_after_sigterm)));
}

bool GentleStop::stop_shells() {
  const auto shells = filtered(scripts_, &Script::is_shell);
  if (shells.empty()) return true;
  const auto ids = mapped(shells, [](const Script& script) { return script.part.id; });
  const auto signal_shells = [&](const std::string& signal, const std::string& why) {
    std::vector<std::string> arguments{"--batch", "--signal=" + signal};
    append(arguments, ids);
    job_.send(arguments, why);
  };
  signal_shells("STOP", "the batch script must not go on to its next line");
  const auto has_stopped = [&](const Script& script) {
    return job_.state_of(script.part) == "STOPPED" || !job_.still_runs(script.part);
  };
  if (!job_.await(deadline_in(seconds_to_stop_shells),
                  [&] { return std::ranges::all_of(shells, has_stopped); })) {
    if (!job_.is_interrupted()) job_.tell("Slurm does not confirm that the batch script has stopped");
    return false;
  }
  const auto& deadly = shells.front().deadly_signal;
  signal_shells(deadly, deadly == "TERM"
                            ? "the batch script runs its trap for TERM when Slurm wakes it"
                            : "this is SIGVTALRM, which ends the batch script when Slurm wakes it");
  return true;
}

// By name, since a signal to the whole job also ends its extern step. Under enable_stepmgr, the other steps
// then lose their manager while they clean up.
bool GentleStop::interrupt_steps(Deadline grace) {
  std::vector<std::pair<JobPart, std::vector<std::string>>> signalled;
  std::vector<std::string> names;
  for (auto& script : scripts_) {
    if (!job_.still_runs(script.part)) continue;
    const auto steps = job_.steps_of(script.part);
    if (steps.empty()) continue;
    script.had_steps = true;
    signalled.emplace_back(script.part, steps);
    // One signal serves all components of a heterogeneous step, "123.0+0" and "123.0+1".
    for (const auto& step : steps) names.push_back(step.substr(0, step.find('+', step.find('.'))));
  }
  if (signalled.empty()) return true;
  send_sigint_to_steps(distinct(names));

  // Forgets the parts whose steps have ended, so that a large array is not asked about again and again.
  const auto have_all_ended = [&] {
    for (; !signalled.empty(); signalled.pop_back()) {
      const auto& [part, steps] = signalled.back();
      for (const auto& step : job_.steps_of(part)) {
        if (has(steps, step)) return false;
      }
    }
    return true;
  };
  if (!job_.await(grace, [&] { return job_.is_ending() || have_all_ended(); })) {
    if (!job_.is_interrupted())
      job_.tell(fmt::format("it is still running {:g} s after SIGINT", grace_seconds_));
    return false;
  }
  job_.tell(fmt::format("the steps ended after {:.1f} s", job_.seconds_so_far()));
  const auto ends_by_itself = [&](const Script& script) {
    return !script.is_shell && script.had_steps && job_.still_runs(script.part);
  };
  job_.await(std::min(grace, deadline_in(seconds_for_script)),
             [&] { return std::ranges::none_of(scripts_, ends_by_itself); });
  return true;
}

// With --quiet, a step that has just ended is no error.
void GentleStop::send_sigint_to_steps(const std::vector<std::string>& steps) {
  const std::string why = "this reaches the tasks of its srun steps";
  if (steps.size() > most_steps_to_signal_one_by_one) {
    std::vector<std::string> arguments{"--quiet", "--signal=INT"};
    append(arguments, steps);
    job_.send(arguments, why);
    return;
  }
  for (const auto& step : steps)
    job_.send({"--quiet", "--interactive", "--signal=INT", step}, why, answers_for_one_signal);
}

void GentleStop::signal_scripts(int signal, Deadline deadline) {
  const auto due = filtered(scripts_, [&](const Script& script) {
    return script.has_batch_script() && job_.still_runs(script.part) && (script.is_shell || signal == SIGINT);
  });
  // SIGTERM is sent even if we are interrupted: Slurm may lose a program once its shell has died.
  if (due.empty() || (signal == SIGINT && job_.is_interrupted())) return;

  const std::string name = signal == SIGINT ? "INT" : "TERM";
  std::vector<std::string> arguments{"--full", "--signal=" + name};
  for (const auto& script : due) arguments.push_back(script.part.id);
  job_.send(arguments, "only this reaches a program that the batch script started without srun");

  const auto soon = std::min(deadline, deadline_in(seconds_for_script));
  for (const auto& script : due) {
    if (await_programs(script, signal, deadline, soon)) continue;
    if (signal == SIGINT && !job_.is_interrupted())
      job_.tell(fmt::format("it is still running {:g} s after SIGINT", grace_seconds_));
    return;
  }
}

/// False if they are known to run still.
bool GentleStop::await_programs(const Script& script, int signal, Deadline deadline, Deadline soon) {
  const auto has_ended = [&] { return !job_.still_runs(script.part); };
  if (!script.is_shell) return job_.await(deadline, has_ended);
  const bool gets_all_the_time = signal == SIGINT && !script.had_steps;
  if (gets_all_the_time && !has_passed(deadline))
    job_.tell(fmt::format("the processes of job {} cannot be seen from here, so they get the whole {:g} s",
                          script.part.id, grace_seconds_));
  job_.await(gets_all_the_time ? deadline : soon, has_ended);
  return true;
}

}  // namespace gpuvet
