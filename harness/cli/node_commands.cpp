// The commands that only look at this node: snapshot, allocated, holders and hook.
#include <fmt/ranges.h>

#include <iostream>

#include "harness/base/usage_error.hpp"
#include "harness/cli/commands.hpp"
#include "harness/cli/options.hpp"
#include "harness/fleet/holders_view.hpp"
#include "harness/fleet/hook.hpp"
#include "harness/judge/scheduler.hpp"
#include "harness/judge/verdict.hpp"
#include "harness/judge/work_errors.hpp"
#include "harness/model/allocation.hpp"
#include "harness/observe/dump.hpp"
#include "harness/observe/survey.hpp"
#include "harness/platform/slurm/client.hpp"

namespace gpuvet {
namespace {

constexpr double seconds_to_look = 120;

struct LookRequest {
  NodeChoice node;
  RunOptions options;
  bool is_simulated = false;
  bool prints_uuids = false;
  Hook hook = Hook::health;
  double seconds_to_wait = 20;

  Snapshot look(SurveyTask task, Interruption& interruption) {
    is_simulated = node.enter(options).has_value();
    task.paths = options.paths;
    return survey_apart(task, seconds_to_look, interruption.descriptor());
  }
};

int print_snapshot(LookRequest& request, Interruption& interruption) {
  // A snapshot is of the node, not of a job.
  unsetenv("CUDA_VISIBLE_DEVICES");
  const auto node = request.look({.find_adapters = true}, interruption);
  if (const auto signal = interruption.signal()) return 128 + *signal;
  // Half a snapshot would later be judged as if it were whole.
  if (node.cut_short) throw std::runtime_error{node.cut_short->describe()};
  std::cout << render_snapshot(node, node_name(), request.is_simulated);
  return 0;
}

/// Prints nothing unless it is sure: an empty answer gives a container no GPU, and a wrong one another job's.
int print_allocation(LookRequest& request, Interruption& interruption) {
  const auto node = request.look({.find_grant = true}, interruption);
  if (const auto signal = interruption.signal()) return 128 + *signal;
  const auto gpus = allocated_gpus(node);
  std::optional<Problem> trouble;
  if (node.cut_short) trouble = judge_work_error(*node.cut_short);
  if (const auto reason = why_not_allocated(node); reason && !trouble)
    trouble = Problem::inconclusive(*reason);
  if (!trouble) trouble = problem_with_grant(node);
  if (!trouble && (!gpus || gpus->size() != granted_indices(node.grant)->size()))
    trouble = Problem::inconclusive(
        "Slurm's indices cannot be matched with this node's GPUs; `gpuvet run --only scheduler` says more");
  if (trouble) {
    print_error(trouble->reason);
    return exit_status_of(trouble->status);
  }

  if (request.prints_uuids) {
    std::cout << fmt::format("{}\n", fmt::join(mapped(*gpus, &Gpu::id), ","));
    return 0;
  }
  for (const auto& gpu : *gpus)
    std::cout << printable(fmt::format("{} {} {} {}", gpu.label, gpu.id(), gpu.pci, gpu.name)) << '\n';
  return 0;
}

std::optional<SlurmNode> this_node_in_slurm(Interruption& interruption) {
  try {
    // Slurm knows a node by its short host name, unless slurmd says otherwise.
    const auto name = variable("SLURMD_NODENAME") ? node_name() : split(node_name(), '.').front();
    return Slurm{10, interruption.descriptor()}.nodes(name).at(name);
  } catch (const std::exception&) {
    return std::nullopt;  // Who holds the GPUs is worth knowing without Slurm too.
  }
}

int print_holders(LookRequest& request, Interruption& interruption) {
  const auto node =
      request.look({.find_occupants = true, .name_users = true, .is_passive = true}, interruption);
  const auto view = view_holders(node, this_node_in_slurm(interruption));
  if (!interruption.signal()) std::cout << view.text;
  return exit_status_of(view.status, interruption.signal());
}

int answer_hook(LookRequest& request, Interruption& interruption) {
  request.node.enter(request.options);
  HookVerdict verdict;
  try {
    verdict = run_hook(request.hook, request.options, request.seconds_to_wait, interruption);
  } catch (const std::exception& error) {
    verdict.why_unknown = error.what();
  }
  if (!verdict.why_unknown.empty()) print_error("cannot tell: " + verdict.why_unknown);
  if (verdict.faults.empty()) return 0;
  // One line, fit to be a drain's reason.
  const auto& cause = verdict.faults.front();
  const auto more =
      verdict.faults.size() == 1 ? "" : fmt::format(" (and {} more)", verdict.faults.size() - 1);
  std::cout << printable(fmt::format("gpuvet: {}: {}{}", cause.code, cause.message, more)) << '\n';
  return 1;
}

}  // namespace

CommandBody declare_snapshot(CLI::App& command) {
  const auto request = std::make_shared<LookRequest>();
  request->node.declare(command);
  command.footer("Example: gpuvet snapshot > snapshot.json");
  return [request](Interruption& interruption) { return print_snapshot(*request, interruption); };
}

CommandBody declare_allocated(CLI::App& command) {
  const auto request = std::make_shared<LookRequest>();
  command.add_flag("--uuids", request->prints_uuids, "Print only the UUIDs, joined by commas");
  request->node.declare(command);
  command.footer(R"sh(Example: docker run --gpus "\"device=$(gpuvet allocated --uuids)\"" IMAGE)sh");
  return [request](Interruption& interruption) { return print_allocation(*request, interruption); };
}

CommandBody declare_holders(CLI::App& command) {
  const auto request = std::make_shared<LookRequest>();
  request->node.declare(command);
  command.footer("Example: sudo gpuvet holders");
  return [request](Interruption& interruption) { return print_holders(*request, interruption); };
}

CommandBody declare_hook(CLI::App& command) {
  const auto request = std::make_shared<LookRequest>();
  LookRequest& own = *request;
  add_choice<Hook>(command, "HOOK", "Which of Slurm's scripts this is",
                   {{"prolog", Hook::prolog}, {"epilog", Hook::epilog}, {"health", Hook::health}},
                   [&](Hook hook) { own.hook = hook; })
      ->required();
  add_seconds(command, "--timeout", "How long a fault must last; 20 if not given, and at most 10 for health",
              [&](double seconds) { own.seconds_to_wait = seconds; });
  add_whole_number<int>(command, "--expect-gpus", "For health: how many GPUs the node must have", 1,
                        [&](int count) { own.options.expected_gpus = count; });
  request->node.declare(command);
  command.footer(
      "Exits 1 for a confirmed fault of the node, and 0 if there is none or it cannot tell.\nExample: gpuvet "
      "hook epilog");
  return [request](Interruption& interruption) { return answer_hook(*request, interruption); };
}

}  // namespace gpuvet
