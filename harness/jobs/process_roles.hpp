// What each process of a job is, and so which signals it gets when the job is cancelled.
#pragma once

#include <csignal>
#include <cstdint>
#include <string>
#include <vector>

namespace gpuvet {

/// These tell a later call who has had SIGINT. They stay pending on the stopped batch script, and the kernel
/// drops them when it wakes.
inline constexpr int mark_of_srun_steps = SIGTTIN;
inline constexpr int mark_of_batch_step = SIGTTOU;

struct SeenProcess {
  enum class Role : std::uint8_t {
    /// It would go on to its next line, so it is stopped.
    shell,
    /// It gets SIGINT, and time to clean up.
    program,
    /// srun, `timeout`, or a container's starter. It ends with its program, and would only repeat or spoil
    /// the signal.
    launcher,
    /// It gets nothing: a program passes the signal on to it, or needs it to clean up, as it needs `tee`.
    bystander
  };

  std::string node;
  std::string pid;
  std::string name;
  Role role = Role::bystander;
  bool is_in_batch_step = false;
  /// The first process of the batch step.
  bool is_script = false;
  /// The batch script is among its arguments.
  bool reads_script = false;
  bool is_stopped = false;
  bool ignores_interrupt = false;
  /// The marks on the batch script say that its step has had SIGINT.
  bool had_sigint = false;
  /// An srun is among its descendants.
  bool starts_steps = false;
  /// As Python, xargs and `gpuvet guard` do. Like a shell, it goes on when a command of its own ends.
  bool runs_commands_in_turn = false;
  /// It is a shell that a program has started and waits for, or it runs under such a shell.
  bool holds_up_program = false;
  /// For a shell: what ends it when it wakes, as kill and scancel take it.
  std::string deadly_signal;
};

/// SIGTERM if the script cleans up and exits on that. Otherwise a signal that no script traps.
std::string deadly_signal_for(const std::string& script);

/// `listing` is what NodeSteps::list() gives. With `script_is_program`, the batch script takes SIGINT itself.
std::vector<SeenProcess> processes_in(const std::string& listing, bool script_is_program);

}  // namespace gpuvet
