#include "harness/guard/hang_stop.hpp"

#include <fmt/format.h>

#include <csignal>

#include "harness/base/process/proc.hpp"
#include "harness/base/process/signals.hpp"
#include "harness/base/ranges.hpp"
#include "harness/guard/job_logs.hpp"
#include "harness/platform/slurm/job_parts.hpp"

namespace gpuvet {
namespace {

/// As from `timeout`.
constexpr int status_of_stopped_command = 124;
constexpr double most_seconds_after_later_signals = 10;

/// Tells which of these processes are the srun of a step that has got the signal.
std::vector<pid_t> signal_steps_of(const std::vector<Process>& processes, const OwnJob& job, int signal) {
  std::vector<pid_t> sruns;
  if (job.components.empty() || !has(processes, "srun", &Process::name)) return sruns;
  try {
    const Slurm slurm{20};
    std::vector<RunningStep> steps;
    for (const auto& component : job.components)
      append(steps, parse_running_steps(slurm.call({"scontrol", "show", "step", component.id})));
    std::vector<std::string> ids;
    for (const auto& step : steps) {
      const auto* srun = find_by(processes, step.srun, &Process::pid);
      if (srun == nullptr || srun->name != "srun") continue;
      ids.push_back(step.id);
      sruns.push_back(step.srun);
      // srun has a child that kills the step if srun dies.
      for (const auto& child : descendants_of(step.srun)) sruns.push_back(child.pid);
    }
    // A rank that is stopped takes no signal until it goes on.
    for (const auto& id : distinct(ids)) {
      for (const int number : {SIGCONT, signal}) {
        slurm.call({"scancel", "--quiet", "--interactive", fmt::format("--signal={}", number), id},
                   answers_for_one_signal);
      }
    }
  } catch (const std::runtime_error& error) {
    say_as_guard(std::string{"the command's steps cannot be signalled: "} + error.what());
  }
  return sruns;
}

void signal_hung_command(const GuardedCommand& command, const OwnJob& job, int signal) {
  auto processes = descendants_of(command.pid());
  if (const auto first = read_process(command.pid())) processes.insert(processes.begin(), *first);
  // srun itself would answer SIGINT with a status, and SIGTERM by killing its tasks.
  auto sruns = signal_steps_of(processes, job, signal);
  if (signal == SIGKILL) sruns.clear();
  const pid_t group = getpgid(command.pid());
  for (const auto& process : processes) {
    // As after Ctrl-C. A launcher such as torchrun passes the signal on to its own groups.
    const bool is_due = signal != SIGINT || getpgid(process.pid) == group;
    if (is_due && !has(sruns, process.pid)) kill(process.pid, signal);
    kill(process.pid, SIGCONT);
  }
}

}  // namespace

ExitStatus stop_hung_command(GuardedCommand& command, const OwnJob& job, double grace_seconds) {
  for (const int signal : {SIGINT, SIGTERM, SIGKILL}) {
    say_as_guard(fmt::format("sending {} to the command", signal_name(signal)));
    signal_hung_command(command, job, signal);
    const double seconds =
        signal == SIGINT ? grace_seconds : std::min(grace_seconds, most_seconds_after_later_signals);
    const auto status = command.wait_until(deadline_in(seconds));
    if (!status) continue;
    if (status->is_success()) break;
    return {.code = status->signal == 0 ? status->code : 128 + status->signal};
  }
  return {.code = status_of_stopped_command};
}

}  // namespace gpuvet
