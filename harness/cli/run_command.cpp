// `gpuvet run`, and `gpuvet teardown`, which is a run of one check.
#include <iostream>
#include <random>

#include "harness/base/usage_error.hpp"
#include "harness/cli/commands.hpp"
#include "harness/cli/options.hpp"
#include "harness/cli/outputs.hpp"
#include "harness/cli/progress_line.hpp"
#include "harness/judge/profile_review.hpp"
#include "harness/judge/verdict.hpp"
#include "harness/report/files.hpp"
#include "harness/report/terminal.hpp"
#include "harness/run/supervisor.hpp"

namespace gpuvet {
namespace {

struct RunRequest {
  RunOptions options{.seed = std::random_device{}()};
  NodeChoice node;
  Outputs outputs;
  bool prints_json = false;
  bool lists = false;
  bool is_multinode = false;

  void declare_common(CLI::App& command) {
    declare_setting(command, options);
    add_whole_number<int>(command, "--expect-gpus", "Fail unless exactly this many GPUs are visible", 1,
                          [&](int count) { options.expected_gpus = count; });
    node.declare(command);
    add_text(command, "--out", "DIR", "Write report.json, junit.xml and report.html here", outputs.folder);
    add_text(command, "--prometheus", "FILE",
             "Write metrics here, for the node exporter's textfile collector", outputs.prometheus);
    command.add_flag("--json", prints_json, "Print report.json instead of the summary");
  }
};

/// That is no mistake in the command line, and the verdict is still worth printing.
bool is_lack_of_room(const std::system_error& error) {
  return has(std::array{ENOSPC, EDQUOT, EFBIG, EMFILE}, error.code().value());
}

int list_checks(Supervisor& supervisor) {
  const auto names = supervisor.list();
  if (const auto signal = supervisor.report().interrupted_by) return 128 + *signal;
  for (const auto& name : names) std::cout << name << '\n';
  return 0;
}

int check_node(RunRequest& request, Interruption& interruption) {
  auto& options = request.options;
  require_consistent(options);
  const auto simulated = request.node.enter(options, !options.container_modes().empty() && !request.lists);

  if (!simulated && has(options.profiles, true, &Profile::is_simulated))
    throw UsageError{"--profile has simulated figures, which say nothing about a real GPU"};

  ProgressLine progress{is_lively(STDERR_FILENO) && !request.lists};
  Supervisor supervisor{
      options, interruption, [&](const Progress& now) {
        progress.show(fmt::format("[{}/{}] {}: {}", now.done, now.total, now.mode, now.doing));
      }};
  if (request.lists) return list_checks(supervisor);
  const auto current_report = [&] {
    auto report = supervisor.report();
    report.simulated = simulated;
    return report;
  };

  // Should we be killed, an earlier run's pass must not be taken for ours.
  if (const auto trouble = request.outputs.store(current_report()); trouble && !is_lack_of_room(*trouble))
    throw UsageError{trouble->what()};
  if (!request.prints_json) std::cout << render_heading(current_report()) << std::flush;

  supervisor.run();
  progress.wipe();
  request.node.leave();
  const auto report = current_report();
  int status = exit_status_of(report.verdict, report.interrupted_by);
  if (const auto trouble = request.outputs.store(report)) {
    complain(trouble->what());
    if (status == 0) status = exit_inconclusive;
  }
  for (const auto& remark : remarks_on_profiles(options.profiles, report)) complain(remark);
  std::cout << (request.prints_json ? render_json(report) : render_summary(report, is_lively(STDOUT_FILENO)));
  return status;
}

int check_with_other_nodes(RunRequest& request, Interruption& interruption) {
  auto& meeting = request.options.meeting = meeting_of_step(request.outputs.folder);
  if (std::error_code error; !fs::create_directories(meeting.folder, error) && !path_exists(meeting.folder))
    throw UsageError{fmt::format("cannot write to '{}': {}", request.outputs.folder, error.message())};
  request.options.shared_folders.push_back(meeting.folder);
  request.outputs.folder = folder_of_node(request.outputs.folder, node_name());
  try {
    const int status = check_node(request, interruption);
    meeting.leave();
    return status;
  } catch (const std::exception&) {
    meeting.leave();
    throw;
  }
}

}  // namespace

void set_aside_outputs_of(const CLI::App& command) {
  const auto typed = [&](const char* name) {
    const auto& values = command.get_option(name)->results();
    return values.empty() ? "" : values.back();
  };
  const auto is_given = [&](const char* name) {
    const auto* flag = command.get_option_no_throw(name);
    return flag != nullptr && flag->count() > 0;
  };
  if (is_given("--list")) return;
  Outputs outputs;
  outputs.folder = typed("--out");
  outputs.prometheus = typed("--prometheus");
  if (is_given("--multinode") && !outputs.folder.empty())
    outputs.folder = folder_of_node(outputs.folder, node_name());
  outputs.set_earlier_pass_aside();
}

CommandBody declare_run(CLI::App& command) {
  const auto request = std::make_shared<RunRequest>();
  declare_selection(command, request->options);
  request->declare_common(command);
  command.add_flag("--whole-node", request->options.whole_node,
                   "Fail unless every GPU on the PCI bus is ours");
  command
      .add_flag("--multinode", request->is_multinode,
                "Under srun: also all-reduce with the step's other nodes, which share the folder of --out")
      ->needs("--out");
  command.add_flag("--list", request->lists, "Name the checks without running them");
  command.footer("Example: gpuvet run --level quick --image pytorch.sif --expect-gpus 8 --out report");

  return [request](Interruption& interruption) {
    return (request->is_multinode ? check_with_other_nodes : check_node)(*request, interruption);
  };
}

CommandBody declare_teardown(CLI::App& command) {
  const auto request = std::make_shared<RunRequest>();
  auto& users = request->options.command;
  request->declare_common(command);
  // A script may hand the same options to both commands.
  declare_selection(*command.add_option_group(""), request->options);
  add_choice<int>(command, "--signal", "What to send; int if not given", {{"int", SIGINT}, {"term", SIGTERM}},
                  [&](int signal) { users.signal = signal; });
  add_seconds(command, "--after", "Send it once GPU memory has been steady this long; 2 if not given",
              [&](double seconds) { users.seconds_to_steady = seconds; });
  add_seconds(command, "--grace", "The time to clean up in; 30 if not given, or --timeout if that is less",
              [&](double seconds) { users.grace_seconds = seconds; });
  command.add_option("COMMAND", users.words, "After --, the program and its arguments")->required();
  command.footer(
      "Example: gpuvet teardown --image pytorch.sif --gpu-flag nv -- torchrun --nproc-per-node 8 train.py");

  return [request, &command, &users](Interruption& interruption) {
    auto& options = request->options;
    options.only = {"teardown.command"};
    if (options.timeout && command.count("--grace") == 0)
      users.grace_seconds = std::min(users.grace_seconds, *options.timeout);
    if (options.container_modes().empty()) {
      // A simulated node has programs of its own.
      RunOptions unused;
      request->node.enter(unused);
      const auto& name = users.words.front();
      const auto program = find_program(contains(name, "/") ? fs::absolute(name).string() : name);
      if (!program) throw UsageError{fmt::format("'{}' is not a program that can be run", name)};
      users.words.front() = *program;
    }
    return check_node(*request, interruption);
  };
}

}  // namespace gpuvet
