#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <CLI/CLI.hpp>
#include <cstring>

#include "harness/base/process/signals.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/cli/commands.hpp"
#include "simulator/setup/simulated_node.hpp"

namespace gpuvet {
namespace {

struct SimulateRequest {
  std::string node;
  std::vector<std::string> faults;
  std::vector<std::string> words;
  simulator::NodeNeeds needs{.containers = true};
};

/// Unlike a Child, it shares our terminal.
int run_in_foreground(std::vector<std::string> words, Interruption& interruption) {
  const auto arguments = c_strings(words);
  // The command's orphans are not ours to reap: under slurmd there is no end of them.
  prctl(PR_SET_CHILD_SUBREAPER, 0);

  sigset_t none{};
  sigset_t all{};
  sigfillset(&all);
  posix_spawnattr_t attributes{};
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  pid_t pid = 0;
  if (const int error =
          posix_spawnp(&pid, arguments.front(), nullptr, &attributes, arguments.data(), environ);
      error != 0) {
    throw UsageError{"cannot run " + words.front() + ": " + std::strerror(error)};
  }

  int status = 0;
  bool has_forwarded = false;
  poll_until(
      Deadline::max(),
      [&] {
        if (const auto signal = interruption.signal(); signal && !std::exchange(has_forwarded, true))
          kill(pid, *signal);
        return waitpid(pid, &status, WNOHANG) != 0;
      },
      std::chrono::milliseconds{10});
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace

CommandBody declare_simulate(CLI::App& command) {
  const auto request = std::make_shared<SimulateRequest>();
  command.add_option("NODE", request->node, "A preset such as dgx-a100, or a JSON file")->required();
  command.add_option("--fault", request->faults, "Break the node")
      ->type_name("SPEC")
      ->allow_extra_args(false);
  command.add_flag("--device-files", request->needs.device_files,
                   "Let the machine's own /dev/nvidiaN decide who may use each GPU, as under a slurmd");
  command.add_option("COMMAND", request->words, "After --, the program and its arguments")->required();
  command.footer("Example: gpuvet simulate dgx-h100 -- nvidia-smi -L");

  return [request](Interruption& interruption) {
    const simulator::SimulatedNode node{request->node, request->faults, request->needs};
    return run_in_foreground(request->words, interruption);
  };
}

}  // namespace gpuvet
