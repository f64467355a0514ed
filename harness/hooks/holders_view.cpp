#include "harness/hooks/holders_view.hpp"

#include <fmt/ranges.h>

#include <set>

#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/judge/holders.hpp"
#include "harness/judge/leftovers.hpp"
#include "harness/model/ownership.hpp"
#include "harness/observe/holders.hpp"
#include "harness/platform/nvidia/nvml_api.hpp"
#include "harness/report/terminal.hpp"

namespace gpuvet {
namespace {

std::string holder_line(const GpuProcess& holder, const Leftovers& leftovers, const Usage& usage) {
  std::vector<std::string> remarks{"user " + holder.user,
                                   holder.job.empty() ? "no job" : "job " + holder.job};
  if (has(leftovers.processes, holder.pid, &GpuProcess::pid)) remarks.back() += " (ended)";
  if (is_service(holder)) {
    remarks.emplace_back("a service");
  } else if (!holder.uses_cuda) {
    remarks.emplace_back("without CUDA");
  } else if (!has(usage.compute_pids, static_cast<unsigned>(holder.pid))) {
    remarks.emplace_back("not in NVML's list");
  }
  if (holder.is_blocked) remarks.emplace_back("blocked in the kernel");
  return printable(fmt::format("  {}: {}", describe(holder), fmt::join(remarks, ", "))) + '\n';
}

std::string gpu_lines(const Leftovers& leftovers, const Snapshot& node) {
  const auto usage = usage_of(leftovers.gpu, node).value_or(Usage{});
  const auto memory = usage.memory_result == 0 ? mebibytes(usage.used_bytes) + " in use" : "memory unknown";
  auto text = fmt::format("{} {}: {}{}\n", leftovers.gpu.label, leftovers.gpu.id(), memory,
                          leftovers.holders.empty() ? ", no holder seen" : "");
  for (const auto& holder : leftovers.holders) text += holder_line(holder, leftovers, usage);
  return text;
}

struct NextStep {
  Status status;
  std::string advice;
  std::string command;
};

/// Only the step that can work now: memory cannot be reset under a process, nor a process killed inside the
/// driver.
NextStep next_step(const std::vector<Leftovers>& on_each_gpu, const Snapshot& node,
                   const std::optional<SlurmNode>& in_slurm) {
  std::set<int> to_end;
  std::set<std::string> to_reset;
  auto stuck = filtered(node.gpu_processes.exiting, [&](const GpuProcess& process) {
    return node.gpu_processes.running_jobs && !has(*node.gpu_processes.running_jobs, process.job);
  });
  for (const auto& leftovers : on_each_gpu) {
    for (const auto& holder : leftovers.processes) {
      if (holder.is_blocked) {
        stuck.push_back(holder);
      } else {
        to_end.insert(holder.pid);
      }
    }
    if (leftovers.leaked_bytes > 0) to_reset.insert(leftovers.gpu.uuid);
  }
  const auto reboot = in_slurm ? shell_line({"scontrol", "reboot", "ASAP", in_slurm->name}) : "";

  if (!node.nvml.unreachable.empty() || has(node.kernel.gpus, false, &PciGpu::responds))
    return {Status::fail, "reboot, since the driver has lost a GPU", reboot};
  if (!to_end.empty())
    return {Status::fail, "end these processes of ended jobs, then look again",
            fmt::format("kill -KILL {}", fmt::join(to_end, " "))};
  if (!stuck.empty())
    return {Status::fail,
            fmt::format("reboot if {} is still there in a minute, since no signal can end it",
                        describe(stuck.front())),
            reboot};
  if (!to_reset.empty()) {
    return {Status::fail, "reset the GPUs whose memory nobody holds, or reboot if that is refused",
            fmt::format("nvidia-smi --gpu-reset -i {}", fmt::join(to_reset, ","))};
  }
  if (node.gpu_processes.not_inspected > 0) {
    return {Status::inconclusive,
            fmt::format("run this as root, since {} could not be inspected",
                        counted(static_cast<std::size_t>(node.gpu_processes.not_inspected), "process"))};
  }
  // Without Slurm, no process has a job.
  for (const auto& leftovers : on_each_gpu) {
    if (in_slurm && !leftovers.unexplained.empty())
      return {Status::inconclusive,
              "ask the owner whether this is wanted: " + describe_unexplained(leftovers)};
  }
  if (!in_slurm || !in_slurm->is_out_of_service()) return {Status::pass};
  return {Status::pass,
          "no ended job has left anything on the GPUs; resume the node if nothing else was its reason",
          shell_line({"scontrol", "update", "NodeName=" + in_slurm->name, "State=RESUME"})};
}

}  // namespace

HoldersView view_holders(const Snapshot& node, const std::optional<SlurmNode>& in_slurm) {
  const auto on_each_gpu = mapped(
      listed_gpus(node), [&](const Gpu& gpu) { return leftovers_on(gpu, node, node.environment.slurm_job); });
  std::string text;
  for (const auto& leftovers : on_each_gpu) text += gpu_lines(leftovers, node);
  if (in_slurm) text += '\n' + wrap(fmt::format("{} is {}", in_slurm->name, in_slurm->describe_state()), "");

  auto step = next_step(on_each_gpu, node, in_slurm);
  if (const auto& nvml = node.nvml.library; node.cut_short || !nvml.works()) {
    const auto why =
        nvml.error.empty() ? "nvmlInit gave " + describe_nvml_result(nvml.init_result) : nvml.error;
    step = {Status::inconclusive,
            "find out why the GPUs cannot be listed: " + (node.cut_short ? node.cut_short->describe() : why),
            "gpuvet run --only driver"};
  }
  if (!step.advice.empty()) text += '\n' + wrap("Next: " + step.advice + '.', "");
  if (!step.command.empty()) text += "  " + printable(step.command) + '\n';
  return {text, step.status};
}

}  // namespace gpuvet
