#include "harness/judge/availability.hpp"
#include <fmt/ranges.h>
#include "harness/base/text.hpp"
#include "harness/judge/leftovers.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/ownership.hpp"
#include "harness/model/thresholds.hpp"

namespace gpuvet {
namespace {

/// Names the users from /proc where possible, since NVML's PIDs may be another namespace's.
std::string describe_users(const Usage& usage, std::optional<int> minor, const GpuProcesses& gpu_processes) {
  const auto visible = filtered(gpu_processes.holders, [&](const GpuProcess& holder) {
    return holder.uses_cuda && has(holder.minors, minor);
  });
  if (!visible.empty()) return fmt::to_string(fmt::join(mapped(visible, describe), ", "));
  if (usage.compute_pids.empty()) return "a process that cannot be seen from here";
  return fmt::format("PID {} by NVML's count", fmt::join(usage.compute_pids, ", "));
}

}  // namespace

Judgement judge_process_limits(const Snapshot& node) {
  Judgement verdict;
  const auto& room = node.environment.headroom;
  if (!room) return verdict.skip("the look at the node ended before it got to them");
  const auto demand = [&](int found, int needed, const char* what) {
    if (found >= needed) return;
    verdict.add_problem(Problem::inconclusive(
        finding(codes::runtime_limit_too_low, "there is room for only {} {}, and the checks may need {}",
                found, what, needed)));
  };
  demand(room->files, ample_headroom.files, "open files");
  demand(room->threads, ample_headroom.threads, "more threads");
  return verdict.note(fmt::format("room for {} open files and {} more threads", room->files, room->threads));
}

Judgement judge_leftovers(const Gpu& gpu, const Snapshot& node) {
  Judgement verdict;
  const auto* device = nvml_device_of(gpu, node);
  if (device == nullptr || !device->minor)
    return verdict.skip("the driver does not say which device file is this GPU's");

  const auto& gpu_processes = node.gpu_processes;
  auto leftovers = leftovers_on(gpu, node, node.environment.slurm_job);
  // From inside a container the memory's owner may be out of sight, so runtime.available speaks of that.
  leftovers.leaked_bytes = 0;
  for (const auto& found : findings_of(leftovers)) verdict.fail(found);
  verdict.measure({.name = "processes_not_inspected",
                   .value = static_cast<double>(gpu_processes.not_inspected),
                   .unit = "count"});
  // runtime.available then finds the GPU busy.
  if (!leftovers.unexplained.empty()) return verdict.note(describe_unexplained(leftovers));
  return verdict.note(fmt::format("none found; {} could not be inspected",
                                  counted(static_cast<std::size_t>(gpu_processes.not_inspected), "process")));
}

Judgement judge_compute_mode(const Gpu& gpu, const NvmlDevice& device) {
  if (device.compute_mode != NvmlDevice::prohibited_mode) return {};
  return Judgement{}.fail(
      finding(codes::runtime_device_busy, gpu.label + " is in the prohibited compute mode")
          .on(gpu)
          .advising(Action::fix_config, fmt::format("Run `nvidia-smi -i {} -c DEFAULT`.", gpu.uuid)));
}

Judgement judge_availability(const Gpu& gpu, const Snapshot& node, bool is_contested) {
  Judgement verdict;
  const auto* device = nvml_device_of(gpu, node);
  auto usage = usage_of(gpu, node);
  if (device == nullptr || !usage) return verdict.cannot_tell("NVML does not list " + gpu.label);
  if (auto mode = judge_compute_mode(gpu, *device); mode.has_problem()) return mode;
  if (is_contested) {
    return verdict.add_problem(Problem::inconclusive(
        finding(codes::runtime_device_busy, "another run of gpuvet is testing some of our GPUs")
            .advising(Action::fix_job, "Run again once it has ended.")));
  }

  // The server of MPS keeps a context while it has no client, and NVML lists its clients too.
  std::erase_if(usage->compute_pids, [&](unsigned pid) {
    const auto* holder = find_by(node.gpu_processes.holders, static_cast<int>(pid), &GpuProcess::pid);
    return holder != nullptr && holder->is_mps_server();
  });
  // NVML omits processes of other PID namespaces, so an empty list does not prove an idle GPU.
  const bool holds_memory = usage->memory_result == 0 && !usage->has_graphics && !usage->is_numa_memory &&
                            usage->used_bytes > usage->total_bytes * most_percent_of_available_gpu / 100;
  const bool has_unexplained_holder =
      !leftovers_on(gpu, node, node.environment.slurm_job).unexplained.empty();
  if (!usage->compute_pids.empty() || holds_memory || has_unexplained_holder) {
    const auto message =
        fmt::format("{} is in use by {}, with {} taken", gpu.label,
                    describe_users(*usage, device->minor, node.gpu_processes), mebibytes(usage->used_bytes));
    return verdict.add_problem(Problem::inconclusive(finding(codes::runtime_device_busy, message).on(gpu)));
  }
  if (is_unsupported(usage->processes_result))
    return verdict.skip("the driver does not list the GPU's processes");
  if (usage->processes_result != 0)
    return verdict.cannot_tell("listing processes gave " + describe_nvml_result(usage->processes_result));
  return verdict.note(
      device->compute_mode == NvmlDevice::default_mode ? "idle" : "idle, in an exclusive compute mode");
}

}  // namespace gpuvet
