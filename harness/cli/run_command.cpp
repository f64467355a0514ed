#include <CLI/CLI.hpp>
#include <iostream>
#include <random>

#include "harness/cli/commands.hpp"
#include "harness/cli/progress_line.hpp"
#include "harness/diagnosis/verdict.hpp"
#include "harness/report/json.hpp"
#include "harness/report/junit.hpp"
#include "harness/report/terminal.hpp"
#include "harness/support/ranges.hpp"
#include "harness/support/text.hpp"
#include "harness/support/usage_error.hpp"
#include "simulator/setup/simulated_node.hpp"

namespace gpuvet {
namespace {

constexpr double longest_timeout = 86400;

struct RunRequest {
  RunOptions options{.seed = std::random_device{}()};
  std::optional<std::string> simulate;
  std::vector<std::string> faults;
  std::optional<std::string> out;
  bool prints_json = false;
  bool lists = false;
};

void write_reports(const Report& report, const fs::path& folder) {
  fs::create_directories(folder);
  replace_file(folder / "junit.xml", render_junit(report));
  replace_file(folder / "report.json", render_json(report));
}

int list_checks(Supervisor& supervisor) {
  const auto names = supervisor.list();
  if (const auto signal = supervisor.report().interrupted_by) return 128 + *signal;
  for (const auto& name : names) std::cout << name << '\n';
  return 0;
}

int check_node(RunRequest request, Interruption& interruption) {
  auto& options = request.options;
  require_meaningful_globs(options);
  std::optional<simulator::SimulatedNode> node;
  if (request.simulate) {
    const bool for_containers = !options.container_modes().empty() && !request.lists;
    options.temporary_folders.push_back(
        node.emplace(*request.simulate, request.faults, for_containers).folder());
  }
  const auto simulated = simulator::adapt_to_simulation(options);

  ProgressLine progress{is_lively(STDERR_FILENO) && !request.lists};
  Supervisor supervisor{options, interruption, [&](const Progress& now) { progress.show(now); }};
  if (request.lists) return list_checks(supervisor);
  const auto current_report = [&] {
    auto report = supervisor.report();
    report.simulated = simulated;
    return report;
  };

  // Should we be killed, an earlier run's pass must not be taken for ours.
  try {
    if (request.out) write_reports(current_report(), *request.out);
  } catch (const std::system_error& error) {
    throw UsageError{fmt::format("cannot write reports to '{}': {}", *request.out, error.code().message())};
  }
  if (!request.prints_json) std::cout << render_heading(current_report()) << std::flush;

  supervisor.run();
  progress.wipe();
  node.reset();
  const auto report = current_report();
  int status = exit_status_of(report);
  try {
    if (request.out) write_reports(report, *request.out);
  } catch (const std::system_error& error) {
    std::cerr << "gpuvet: " << printable(error.what()) << '\n';
    if (status == 0) status = exit_inconclusive;
  }
  std::cout << (request.prints_json ? render_json(report) : render_summary(report, is_lively(STDOUT_FILENO)));
  return status;
}

template <typename Value>
CLI::Option* add_choice(CLI::App& command, const std::string& name, const std::string& description,
                        const std::vector<std::pair<std::string, Value>>& choices,
                        const std::function<void(Value)>& take) {
  using Choice = std::pair<std::string, Value>;
  const auto choose = [=](const std::string& chosen) {
    take(find_by(choices, to_lower(chosen), &Choice::first)->second);
  };
  return command.add_option_function<std::string>(name, choose, description)
      ->check(CLI::IsMember(each(choices, &Choice::first), CLI::ignore_case));
}

/// CLI11 would read "010" as octal and let "-1" wrap around.
template <typename Number>
CLI::Option* add_whole_number(CLI::App& command, const std::string& name, const std::string& description,
                              Number least, const std::function<void(Number)>& take) {
  const auto parse = [=](const std::string& text) {
    const auto number = parse_integer<Number>(trim(text));
    if (!number || *number < least)
      throw CLI::ValidationError{name, fmt::format("'{}' is not a whole number from {} up", text, least)};
    take(*number);
  };
  return command.add_option_function<std::string>(name, parse, description)->type_name("N");
}

}  // namespace

CommandBody declare_run(CLI::App& command) {
  const auto request = std::make_shared<RunRequest>();
  auto& options = request->options;
  const CLI::Validator not_empty{
      [](const std::string& text) { return text.empty() ? "the value is empty" : ""; }, ""};
  const auto add_repeatable = [&](const char* name, std::vector<std::string>& values, const char* type,
                                  const char* description) {
    return command.add_option(name, values, description)
        ->type_name(type)
        ->allow_extra_args(false)
        ->check(not_empty);
  };

  add_choice<Level>(command, "--level", "How much to check; standard if not given",
                    {{"quick", Level::quick}, {"standard", Level::standard}, {"long", Level::long_}},
                    [&](Level level) { options.level = level; });
  add_repeatable("--only", options.only, "GLOB",
                 "Report only these checks, and trouble in the layers below them");
  add_repeatable("--require", options.required, "GLOB", "Fail if one of these checks is skipped");
  add_whole_number<int>(command, "--expect-gpus", "Fail unless exactly this many GPUs are visible", 1,
                        [&](int count) { options.expected_gpus = count; });
  command.add_option("--image", options.image, "Check inside this Apptainer or Singularity image too")
      ->type_name("SIF")
      ->check(not_empty);
  add_choice<GpuFlag>(command, "--gpu-flag",
                      "The container modes; auto with --image. Without --image a minimal one serves",
                      {{"auto", GpuFlag::automatic},
                       {"nv", GpuFlag::nv},
                       {"nvccli", GpuFlag::nvccli},
                       {"both", GpuFlag::both},
                       {"none", GpuFlag::none}},
                      [&](GpuFlag flag) { options.gpu_flag = flag; });
  add_repeatable("--runtime-arg", options.runtime_arguments, "ARG",
                 "One more argument for `apptainer exec`, as --runtime-arg=--cleanenv");
  command.add_option("--timeout", options.timeout, "The time allowed to each check")
      ->type_name("SECONDS")
      ->check(not_empty);
  add_whole_number<std::uint64_t>(command, "--seed", "Repeat an earlier run's data patterns", 0,
                                  [&](std::uint64_t seed) { options.seed = seed; });
  command.add_flag("--list", request->lists, "Name the checks without running them");
  auto* simulate = command
                       .add_option("--simulate", request->simulate,
                                   "Check a simulated node: a preset such as dgx-a100, or a JSON file")
                       ->type_name("NODE")
                       ->check(not_empty);
  add_repeatable("--fault", request->faults, "SPEC", "Break the simulated node, as peer-corrupt:gpu=0,peer=3")
      ->needs(simulate);
  command.add_option("--out", request->out, "Write report.json and junit.xml here")
      ->type_name("DIR")
      ->check(not_empty);
  command.add_flag("--json", request->prints_json, "Print report.json instead of the summary");
  command.footer("Example: gpuvet run --level quick --image pytorch.sif --expect-gpus 8 --out report");

  return [request](Interruption& interruption) {
    const auto& given = request->options;
    // Written so that NaN is refused too.
    const bool is_in_range = given.timeout > 0 && given.timeout <= longest_timeout;
    if (given.timeout && !is_in_range) {
      throw UsageError{fmt::format("--timeout must be above 0 and at most {} seconds", longest_timeout)};
    }
    if (!given.runtime_arguments.empty() && given.container_modes().empty())
      throw UsageError{"--runtime-arg needs --image or --gpu-flag"};
    return check_node(*request, interruption);
  };
}

}  // namespace gpuvet
