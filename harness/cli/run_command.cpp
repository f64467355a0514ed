// `gpuvet run`, and `gpuvet teardown`, which is a run of one check.
#include <iostream>

#include "harness/base/hostlist.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/base/version.hpp"
#include "harness/cli/commands.hpp"
#include "harness/cli/googletest_options.hpp"
#include "harness/cli/progress_line.hpp"
#include "harness/cli/run_request.hpp"
#include "harness/guard/inheritance.hpp"
#include "harness/guard/node_tasks.hpp"
#include "harness/hooks/inventory.hpp"
#include "harness/hooks/retest_on_node.hpp"
#include "harness/judge/profile_review.hpp"
#include "harness/judge/repeats.hpp"
#include "harness/judge/verdict.hpp"
#include "harness/model/check_name.hpp"
#include "harness/platform/slurm/step.hpp"
#include "harness/report/files.hpp"
#include "harness/report/terminal.hpp"
#include "harness/run/supervisor.hpp"

namespace gpuvet {
namespace {

/// That is no mistake in the command line, and the verdict is still worth printing.
bool is_lack_of_room(const std::system_error& error) {
  return has(std::array{ENOSPC, EDQUOT, EFBIG, EMFILE}, error.code().value());
}

int list_checks(const RunRequest& request, Interruption& interruption) {
  Supervisor supervisor{request.options, interruption, [](const Progress&) {}};
  const auto names = supervisor.list();
  if (const auto signal = supervisor.report().interrupted_by) return 128 + *signal;
  if (request.lists_as_gtest) {
    std::cout << render_gtest_list(names);
  } else if (request.prints_json) {
    std::cout << Message{{"checks", names}}.dump(2) << '\n';
  } else {
    for (const auto& name : names) std::cout << name << '\n';
  }
  return 0;
}

/// `task` is set where the run is one node's part of a job's check.
Report run_checks(const RunRequest& request, const std::optional<std::string>& simulated,
                  Interruption& interruption, CheckTask* task = nullptr) {
  ProgressLine progress{is_colour_terminal(STDERR_FILENO)};
  RepeatedRuns runs;
  auto options = request.options;
  // Each run has the next seed, and so other data.
  for (int run = 1; run <= request.runs; ++run, ++options.seed) {
    const auto prefix = request.runs == 1 ? "" : fmt::format("run {} of {} ", run, request.runs);
    Supervisor supervisor{
        options, interruption, [&](const Progress& now) {
          if (task != nullptr) task->show_progress();
          progress.show(fmt::format("{}[{}/{}] {}: {}", prefix, now.done, now.total, now.mode, now.doing));
        }};
    const auto current_report = [&] {
      auto report = supervisor.report();
      report.simulated = simulated;
      return report;
    };
    if (run == 1 && task == nullptr) {
      // If we are killed, an earlier run's pass must not be taken for ours.
      if (const auto trouble = request.outputs.store(current_report()); trouble && !is_lack_of_room(*trouble))
        throw UsageError{trouble->what()};
      if (!request.prints_json) std::cout << render_heading(current_report()) << std::flush;
    }
    supervisor.run();
    const auto report = current_report();
    runs.add(report);
    if (report.interrupted_by) break;
  }
  progress.wipe();
  return runs.report();
}

/// Gives the name of the simulated node, if it is one.
std::optional<std::string> prepare_node(RunRequest& request) {
  auto& options = request.options;
  request.complete_options();
  const bool only_lists = request.lists || request.lists_as_gtest;
  if (!options.runtime.empty() && !only_lists && !runtime_named(options.runtime).locate(options.runtime))
    throw UsageError{fmt::format("{} is not on PATH; load its module, or install it", options.runtime)};
  auto simulated = request.node.enter(options, !options.container_modes().empty() && !only_lists);
  if (!simulated && has(options.profiles, true, &Profile::is_simulated))
    throw UsageError{"--profile has simulated figures, which say nothing about a real GPU"};
  return simulated;
}

int check_node(RunRequest& request, Interruption& interruption) {
  const auto& options = request.options;
  const auto simulated = prepare_node(request);
  if (request.lists || request.lists_as_gtest) return list_checks(request, interruption);

  const RetestOnNode retest{request.state_folder, simulated.has_value(), print_error};
  note_known_gpus(request.options, request.state_folder, simulated.has_value());
  auto report = run_checks(request, simulated, interruption);
  retest.finish(report, options, interruption);
  request.node.leave();
  int status = exit_status_of(report.verdict, report.interrupted_by);
  if (const auto trouble = request.outputs.store(report)) {
    print_error(trouble->what());
    if (status == 0) status = exit_inconclusive;
  }
  for (const auto& remark : remarks_on_profiles(options.profiles, report)) print_error(remark);
  std::cout << (request.prints_json ? render_json(report)
                                    : render_summary(report, is_colour_terminal(STDOUT_FILENO)));
  return status;
}

int check_with_other_nodes(RunRequest& request, Interruption& interruption) {
  auto& rendezvous = request.options.rendezvous = rendezvous_of_step(request.outputs.folder);
  if (std::error_code error;
      !fs::create_directories(rendezvous.folder, error) && !path_exists(rendezvous.folder))
    throw UsageError{fmt::format("cannot write to '{}': {}", request.outputs.folder, error.message())};
  request.options.shared_folders.push_back(rendezvous.folder);
  request.outputs.folder = folder_of_node(request.outputs.folder, node_name());
  try {
    const int status = check_node(request, interruption);
    rendezvous.leave();
    return status;
  } catch (const std::exception&) {
    rendezvous.leave();
    throw;
  }
}

int check_as_task(RunRequest& request, const Message& order, Interruption& interruption) {
  CheckTask task{order};
  request.options.rendezvous = task.rendezvous();
  if (!task.rendezvous().folder.empty()) request.options.shared_folders.push_back(task.rendezvous().folder);
  try {
    const auto simulated = prepare_node(request);
    // Only `accept --fabric` judges its figures.
    request.options.skipped.emplace_back("nccl.fabric");
    const auto report = run_checks(request, simulated, interruption, &task);
    request.node.leave();
    task.send(report);
  } catch (const UsageError& error) {
    task.refuse(error.what());
  }
  return 0;
}

int check_whole_job(RunRequest& request, const CLI::App& command, const OwnJob& job,
                    Interruption& interruption) {
  const auto check_options = request.for_each_node(command, false);
  request.complete_options();
  // If we are killed, an earlier run's pass must not be taken for ours.
  if (const auto trouble = request.outputs.store(unchecked_fleet(job.nodes()), [] {});
      trouble && !is_lack_of_room(*trouble))
    throw UsageError{trouble->what()};
  if (!request.prints_json) {
    std::cout << printable(fmt::format("gpuvet {}: checking {}, level {}", gpuvet_version,
                                       compress_hostlist(job.nodes()), request.options.level))
              << '\n'
              << std::flush;
  }
  const auto check = check_job(job, check_options, interruption);
  const auto fleet = check.fleet();
  int status = exit_status_of(fleet.verdict, fleet.interrupted_by);
  if (const auto trouble = request.outputs.store(fleet, [&] { check.store_nodes(request.outputs.folder); })) {
    print_error(trouble->what());
    if (status == 0) status = exit_inconclusive;
  }
  std::cout << (request.prints_json ? render_json(fleet)
                                    : render_summary(fleet, is_colour_terminal(STDOUT_FILENO)));
  return status;
}

/// A batch script speaks for its whole job. A shell or a container is where its user wants the check.
int check_node_or_job(RunRequest& request, const CLI::App& command, Interruption& interruption) {
  const auto job = own_job_in(current_environment());
  const auto nodes = job.nodes();
  if (nodes.size() < 2 || request.lists || request.lists_as_gtest) return check_node(request, interruption);
  const bool is_in_container = variable("APPTAINER_CONTAINER") || variable("SINGULARITY_CONTAINER");
  if (job.place == OwnJob::Place::batch_script && !is_in_container && find_program("srun"))
    return check_whole_job(request, command, job, interruption);
  print_error(
      fmt::format("the job has the nodes {}, and this checks only {}; start it with srun to check each",
                  compress_hostlist(nodes), node_name()));
  return check_node(request, interruption);
}

}  // namespace

void set_aside_outputs_of(const CLI::App& command) {
  const auto typed = [&](const char* name) {
    const auto* option = command.get_option_no_throw(name);
    return option == nullptr || option->results().empty() ? "" : option->results().back();
  };
  const auto is_given = [&](const char* name) {
    const auto* flag = command.get_option_no_throw(name);
    return flag != nullptr && flag->count() > 0;
  };
  if (is_given("--list") || is_given("--gtest_list_tests")) return;
  Outputs outputs;
  outputs.folder = typed("--out");
  outputs.prometheus = typed("--prometheus");
  if (const auto output = typed("--gtest_output");
      output == "xml" || output.starts_with("xml:") ||
      (output.empty() && command.parsed() && command.get_name() == "run"))
    outputs.xml_file = gtest_xml_file(output);
  if (is_given("--multinode") && !outputs.folder.empty())
    outputs.folder = folder_of_node(outputs.folder, node_name());
  outputs.set_earlier_pass_aside();
}

CommandBody declare_run(CLI::App& command) {
  const auto request = std::make_shared<RunRequest>();
  declare_selection(command, request->options);
  request->declare_setting_and_node(command);
  request->declare_outputs(command);
  request->declare_demands(command);
  command
      .add_flag("--multinode", request->is_multinode,
                "Under srun: also all-reduce with the step's other nodes, which share the folder of --out")
      ->needs("--out");
  add_text(command, "--state", "DIR",
           "For `retest`: also answer for the faults and parts in the health check's record",
           request->state_folder);
  command.add_flag("--list", request->lists, "Name the checks without running them");
  add_whole_number<int>(command, "--repeat,--gtest_repeat", "Run the checks N times; one failure fails", 1,
                        [&runs = request->runs](int count) { runs = count; })
      ->excludes("--multinode");
  command
      .add_option_function<std::string>(
          "--gtest_filter",
          [&options = request->options](const std::string& filter) { apply_gtest_filter(filter, options); },
          "--only and --skip as GoogleTest writes them: A:B-C:D")
      ->type_name("FILTER")
      ->expected(0, 1)  // Scripts pass "--gtest_filter=$FILTER" with an empty variable.
      ->excludes("--only");
  command.add_flag("--gtest_list_tests", request->lists_as_gtest, "--list in GoogleTest's format");
  add_text(command, "--gtest_output", "xml:PATH",
           "Write JUnit XML here; else GTEST_OUTPUT or XML_OUTPUT_FILE may name a file",
           request->gtest_output)
      ->excludes("--multinode");
  command.footer("Example: gpuvet run --level quick --image pytorch.sif --expect-gpus 8 --out report");

  return [request, &command](Interruption& interruption) {
    if (const auto order = take_order_of_task()) return check_as_task(*request, *order, interruption);
    if (request->is_multinode) return check_with_other_nodes(*request, interruption);
    // Only here, since the nodes of one step would all write to the same file.
    request->outputs.xml_file = gtest_xml_file(request->gtest_output);
    return check_node_or_job(*request, command, interruption);
  };
}

CommandBody declare_teardown(CLI::App& command) {
  const auto request = std::make_shared<RunRequest>();
  auto& users = request->options.command;
  request->declare_setting_and_node(command);
  request->declare_outputs(command);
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
    options.only = {check_names::teardown_command};
    if (const auto typed = arguments_after_dashes(); !typed.empty() && typed.front() == users.words.front())
      users.words = typed;
    if (options.timeout && command.count("--grace") == 0)
      users.grace_seconds = std::min(users.grace_seconds, *options.timeout);
    if (options.runtime == no_runtime) options.runtime.clear();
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
