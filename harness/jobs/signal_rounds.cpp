#include "harness/jobs/signal_rounds.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <optional>

#include "harness/base/hostlist.hpp"
#include "harness/base/ranges.hpp"

namespace gpuvet {
namespace {

constexpr double seconds_to_record_an_end = 5;

bool is_seen_program(const SeenProcess& process) { return process.role == SeenProcess::Role::program; }

/// The batch script is left to Slurm, which wakes it when the job is cancelled.
bool is_inner_shell(const SeenProcess& process) {
  return process.role == SeenProcess::Role::shell && !process.is_script;
}

bool drives_steps(const SeenProcess& process) {
  return is_seen_program(process) && process.is_in_batch_step && process.starts_steps;
}

void plan_waits(const std::vector<SeenProcess>& due, SignalRound& round) {
  for (const auto& shell : filtered(due, is_inner_shell)) {
    if (shell.holds_up_program) round.second_wait.signal("CONT", shell);
  }
  for (const auto& program : round.programs)
    (program.holds_up_program ? round.first_wait : round.second_wait).await_end(program);
}

void plan_marks(const std::vector<SeenProcess>& processes, SignalRound& round) {
  const auto* script = find_by(processes, true, &SeenProcess::is_script);
  if (script == nullptr || script->role != SeenProcess::Role::shell || !script->is_stopped) return;
  round.signals.signal(std::to_string(mark_of_srun_steps), *script);
  if (!round.leaves_some) round.signals.signal(std::to_string(mark_of_batch_step), *script);
}

bool had_signal(const SeenProcess& program, const std::string& signal) {
  return signal == "INT" && program.had_sigint;
}

std::string key_of_signal(const std::string& signal, const SeenProcess& process) {
  return signal + ' ' + process.node + ' ' + process.pid;
}

class RoundsOfSignals {
 public:
  RoundsOfSignals(WatchedJob& job, const std::vector<SeenPart>& parts) : job_{job} {
    for (const auto& part : parts) parts_.push_back({.seen = &part});
  }

  std::set<std::string> run(double grace_seconds) {
    const auto grace = deadline_in(grace_seconds);
    if (!play("INT", true, grace) || !play("INT", false, grace)) {
      if (!job_.is_interrupted())
        job_.tell(fmt::format("it is still running {:g} s after SIGINT", grace_seconds));
    }
    // A program that ignores SIGINT, as one in the background does, gets the rest of the grace.
    const auto last = [&] {
      return std::max(grace, deadline_in(std::min(grace_seconds, most_seconds_after_sigterm)));
    };
    if (play("TERM", false, last())) finish(last());
    if (job_.is_interrupted()) play_last_round();
    return missed_;
  }

 private:
  struct Part {
    const SeenPart* seen = nullptr;
    std::vector<SeenProcess> processes;
    /// Nothing was signalled since the last look.
    bool is_look_fresh = false;
    bool is_lost = false;
    bool owes_sigint = true;
    /// Each is a signal, a node and a PID.
    std::set<std::string> sent;
    /// What an earlier call has sent. It is set at the first look, since later ones also show our own marks.
    std::optional<std::set<std::string>> sent_earlier;
    SignalRound round;
  };

  [[nodiscard]] bool is_open(const Part& part) const {
    return !part.is_lost && !job_.is_interrupted() && job_.still_runs(part.seen->part);
  }

  /// False if programs still run at the deadline.
  bool play(const std::string& signal, bool steps_first, Deadline deadline) {
    const auto began = Clock::now();
    for (auto& part : parts_) {
      part.round = {};
      if (is_open(part)) send(part, signal, steps_first);
    }
    // The time that our own steps took is not the programs'.
    deadline += Clock::now() - began;
    for (const auto wait : {&SignalRound::first_wait, &SignalRound::second_wait}) {
      for (const auto& part : parts_) {
        if (!await(part, part.round.*wait, deadline)) return false;
      }
    }
    // Slurm records the end of a script a moment after it.
    const auto ends_by_itself = [&](const Part& part) {
      return is_open(part) && has(part.round.programs, true, &SeenProcess::is_script);
    };
    return job_.await(deadline, [&] { return std::ranges::none_of(parts_, ends_by_itself); });
  }

  static void look(Part& part, const Slurm& slurm) {
    part.processes = processes_in(part.seen->steps.list(slurm), part.seen->script_is_program);
    if (!part.sent_earlier) {
      part.sent_earlier.emplace();
      for (const auto& one : filtered(part.processes, &SeenProcess::had_sigint))
        part.sent_earlier->insert(key_of_signal("INT", one));
    }
    for (auto& one : part.processes) one.had_sigint = part.sent_earlier->contains(key_of_signal("INT", one));
  }

  static std::vector<SeenProcess> still_without(const std::string& signal, const Part& part) {
    return filtered(part.processes,
                    [&](const SeenProcess& one) { return !part.sent.contains(key_of_signal(signal, one)); });
  }

  /// Once the batch script has died, proctrack/linuxproc no longer finds what it has started.
  void play_last_round() {
    const Slurm slurm{seconds_to_look};
    for (auto& part : parts_) {
      if (part.is_lost || !job_.still_runs(part.seen->part)) continue;
      try {
        look(part, slurm);
        part.round = plan_last_round(still_without("TERM", part));
        announce(part, "TERM");
        part.seen->steps.carry_out(slurm, part.round.signals);
      } catch (const SlurmError&) {
        missed_.insert(part.seen->part.id);
      }
    }
  }

  void send(Part& part, const std::string& signal, bool steps_first) {
    const auto slurm = job_.slurm(seconds_to_look);
    try {
      if (!part.is_look_fresh) look(part, slurm);
      part.round = plan_round(still_without(signal, part), signal, steps_first);
      part.is_look_fresh = part.round.programs.empty() && !part.round.leaves_some;
      announce(part, signal);
      part.seen->steps.carry_out(slurm, part.round.signals);
    } catch (const SlurmError& error) {
      lose(part, error);
      return;
    }
    part.owes_sigint = part.round.leaves_some;
    for (const auto& program : part.round.programs) part.sent.insert(key_of_signal(signal, program));
  }

  void announce(const Part& part, const std::string& signal) const {
    for (const bool is_sent : {true, false}) {
      const auto programs = filtered(
          part.round.programs, [&](const SeenProcess& one) { return had_signal(one, signal) == is_sent; });
      if (programs.empty()) continue;
      job_.tell(
          fmt::format("{} SIG{} to {} of job {} on {}", is_sent ? "an earlier call has sent" : "sending",
                      signal, fmt::join(distinct(mapped(programs, &SeenProcess::name)), ", "),
                      part.seen->part.id, compress_hostlist(distinct(mapped(programs, &SeenProcess::node)))));
    }
  }

  /// A step also fails because its job has ended.
  void lose(Part& part, const SlurmError& error) {
    part.round = {};
    const auto soon = deadline_in(part.seen->script_is_program ? seconds_to_record_an_end : 0);
    const bool has_ended = job_.await(soon, [&] { return !job_.still_runs(part.seen->part); });
    if (job_.is_interrupted()) return;
    part.is_lost = true;
    if (has_ended) return;
    job_.tell(error.what());
    if (part.owes_sigint) missed_.insert(part.seen->part.id);
  }

  bool await(const Part& part, const ProcessOrders& orders, Deadline deadline) {
    if (!is_open(part)) return true;
    try {
      part.seen->steps.carry_out(job_.slurm(std::max(-seconds_since(deadline), 0.0)), orders);
      return true;
    } catch (const SlurmError&) {
      return job_.await(deadline, [&] { return !job_.still_runs(part.seen->part); });
    }
  }

  /// Lets the shells run their traps for EXIT, and srun write the programs' last lines.
  void finish(Deadline deadline) {
    for (const auto& part : parts_) {
      ProcessOrders orders;
      const auto shells = filtered(part.processes, is_inner_shell);
      for (const auto& shell : shells) orders.signal("CONT", shell);
      for (const auto& shell : shells) orders.await_end(shell);
      for (const auto& process : part.processes) {
        if (process.role == SeenProcess::Role::launcher) orders.await_end(process);
      }
      await(part, orders, deadline);
    }
  }

  WatchedJob& job_;
  std::vector<Part> parts_;
  std::set<std::string> missed_;
};

}  // namespace

SignalRound plan_round(const std::vector<SeenProcess>& processes, const std::string& signal,
                       bool steps_first) {
  SignalRound round;
  const auto shells = filtered(processes, is_inner_shell);
  for (const auto& shell : shells) round.signals.stop(shell);
  for (const auto& shell : shells) round.signals.signal(shell.deadly_signal, shell);

  const auto drivers = steps_first ? filtered(processes, drives_steps) : std::vector<SeenProcess>{};
  round.leaves_some = !drivers.empty();
  // It would go on to its next line when its step ends.
  for (const auto& driver : filtered(drivers, &SeenProcess::runs_commands_in_turn))
    round.signals.stop(driver);

  const auto due = filtered(
      processes, [&](const SeenProcess& process) { return drivers.empty() || !process.is_in_batch_step; });
  round.programs = filtered(due, [&](const SeenProcess& process) {
    return is_seen_program(process) && (signal != "INT" || !process.ignores_interrupt);
  });
  if (signal == "INT" && !round.programs.empty()) plan_marks(processes, round);
  for (const auto& program : round.programs) {
    if (!had_signal(program, signal)) round.signals.signal(signal, program);
  }
  for (const auto& program : filtered(round.programs, &SeenProcess::is_stopped))
    round.signals.signal("CONT", program);
  if (!round.programs.empty()) plan_waits(due, round);
  return round;
}

SignalRound plan_last_round(const std::vector<SeenProcess>& processes) {
  auto round = plan_round(processes, "TERM", false);
  for (const auto& shell : filtered(processes, is_inner_shell)) round.signals.signal("CONT", shell);
  return round;
}

std::set<std::string> signal_in_rounds(WatchedJob& job, const std::vector<SeenPart>& parts,
                                       double grace_seconds) {
  if (parts.empty()) return {};
  return RoundsOfSignals{job, parts}.run(grace_seconds);
}

}  // namespace gpuvet
