// Signals the programs of a job one by one, where its processes can be seen.
//
// Each round looks at the processes, stops the shells, signals the programs that have not had the signal,
// and waits for them. A program that runs srun waits for the second round, since it would kill its step.
// A shell wakes only once the programs under it have ended, and its deadly signal then ends it.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "harness/jobs/node_steps.hpp"
#include "harness/jobs/watched_job.hpp"

namespace gpuvet {

inline constexpr double seconds_to_look = 30;
inline constexpr double most_seconds_after_sigterm = 10;

/// What one round does to one part of a job.
struct SignalRound {
  /// Those that get the signal.
  std::vector<SeenProcess> programs;
  /// Some get it only in the next round.
  bool leaves_some = false;
  ProcessOrders signals;
  /// These two are carried out in turn, each on all nodes, and return when the programs have ended.
  ProcessOrders first_wait;
  ProcessOrders second_wait;
};

/// `signal` is "INT" or "TERM". With `steps_first`, a batch step whose program runs srun gets no signal.
SignalRound plan_round(const std::vector<SeenProcess>& processes, const std::string& signal,
                       bool steps_first);

/// For when we are interrupted: SIGTERM for the programs, and the end of the inner shells, with no wait.
SignalRound plan_last_round(const std::vector<SeenProcess>& processes);

struct SeenPart {
  JobPart part;
  NodeSteps steps;
  /// Otherwise Slurm has stopped its batch script, or it has none.
  bool script_is_program = false;
};

/// Returns once the programs have ended or their time is up. If we are interrupted, it plays the last round.
/// Gives the ids of the parts whose steps failed in that round, or before all their programs had SIGINT.
std::set<std::string> signal_in_rounds(WatchedJob& job, const std::vector<SeenPart>& parts,
                                       double grace_seconds);

}  // namespace gpuvet
