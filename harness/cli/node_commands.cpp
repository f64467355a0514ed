// The commands that only look at this node: snapshot, allocated and holders.
#include <fmt/ranges.h>

#include <iostream>

#include "harness/base/usage_error.hpp"
#include "harness/cli/commands.hpp"
#include "harness/cli/options.hpp"
#include "harness/hooks/holders_view.hpp"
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
  bool prints_cdi = false;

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

  if (request.prints_cdi) {
    std::cout << fmt::format("{}\n", fmt::join(mapped(mapped(*gpus, &Gpu::id), cdi_device_option), " "));
    return 0;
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
    const auto name = node_name_in_slurm();
    return Slurm{10, interruption.descriptor()}.nodes(name).at(name);
  } catch (const std::exception&) {
    return std::nullopt;  // Who holds the GPUs is worth knowing without Slurm too.
  }
}

int print_holders(LookRequest& request, Interruption& interruption) {
  const auto node =
      request.look({.find_gpu_processes = true, .name_users = true, .is_passive = true}, interruption);
  const auto view = view_holders(node, this_node_in_slurm(interruption));
  if (!interruption.signal()) std::cout << view.text;
  return exit_status_of(view.status, interruption.signal());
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
  command.add_flag("--cdi", request->prints_cdi, "Print only Podman's --device option for each")
      ->excludes("--uuids");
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

}  // namespace gpuvet
