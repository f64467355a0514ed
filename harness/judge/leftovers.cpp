#include "harness/judge/leftovers.hpp"

#include <fmt/ranges.h>

#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/judge/holders.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/ownership.hpp"
#include "harness/model/thresholds.hpp"

namespace gpuvet {
namespace {

/// A CUDA process may open the device files of GPUs that it does not use. So it counts only if NVML lists it
/// on this GPU, or if the GPU is in use and nobody else can be the reason.
std::vector<GpuProcess> unexplained_holders(const Leftovers& leftovers, const Usage& usage,
                                            bool is_memory_taken, const GpuProcesses& gpu_processes,
                                            const std::string& running_job) {
  const auto candidates = filtered(leftovers.holders, [&](const GpuProcess& holder) {
    const bool is_placed = !holder.job.empty() && (holder.job == running_job || gpu_processes.running_jobs);
    return holder.uses_cuda && !is_service(holder) && !is_placed &&
           !has(leftovers.processes, holder.pid, &GpuProcess::pid);
  });
  const auto is_listed = [&](const GpuProcess& holder) {
    return has(usage.compute_pids, static_cast<unsigned>(holder.pid));
  };
  const bool has_other_reason =
      std::ranges::any_of(leftovers.holders, is_listed) ||
      std::ranges::count(leftovers.holders, true, &GpuProcess::uses_cuda) > std::ssize(candidates);
  const bool is_in_use =
      !usage.compute_pids.empty() || (is_memory_taken && !usage.has_graphics && !usage.is_numa_memory);
  return is_in_use && !has_other_reason ? candidates : filtered(candidates, is_listed);
}

}  // namespace

Leftovers leftovers_on(const Gpu& gpu, const Snapshot& node, const std::string& running_job,
                       const std::string& ended_job) {
  Leftovers leftovers{.gpu = gpu};
  const auto* device = nvml_device_of(gpu, node);
  if (device == nullptr || !device->minor) return leftovers;
  const auto& gpu_processes = node.gpu_processes;
  leftovers.holders = filtered(gpu_processes.holders,
                               [&](const GpuProcess& holder) { return has(holder.minors, device->minor); });

  const auto usage = usage_of(gpu, node).value_or(Usage{});
  const bool is_memory_taken =
      usage.used_bytes > std::min(usage.total_bytes * most_percent_of_idle_gpu / 100, most_bytes_of_idle_gpu);
  // MIG instances share their GPU's device file, so a holder may belong to another instance.
  if (gpu.mig_uuid.empty() || !usage.compute_pids.empty() || is_memory_taken) {
    leftovers.processes = filtered(leftovers.holders, [&](const GpuProcess& holder) {
      const bool is_of_ended_job =
          !ended_job.empty() && holder.job == ended_job && holder.uses_cuda && !is_service(holder);
      return is_of_ended_job || is_leftover(holder, gpu_processes, running_job);
    });
  }
  leftovers.unexplained = unexplained_holders(leftovers, usage, is_memory_taken, gpu_processes, running_job);

  const bool may_have_an_owner =
      gpu_processes.not_inspected > 0 || !std::ranges::all_of(leftovers.holders, is_service) ||
      usage.processes_result != 0 || !usage.compute_pids.empty() || usage.has_graphics;
  if (usage.memory_result == 0 && is_memory_taken && !usage.is_numa_memory && !may_have_an_owner)
    leftovers.leaked_bytes = usage.used_bytes;
  return leftovers;
}

std::vector<Finding> findings_of(const Leftovers& leftovers) {
  const auto& gpu = leftovers.gpu;
  auto findings = mapped(leftovers.processes, [&](const GpuProcess& holder) {
    return finding(codes::teardown_leftover_process, "{} still holds {}, although its job {} has ended",
                   describe(holder), gpu.label, holder.job)
        .on(gpu);
  });
  if (leftovers.leaked_bytes > 0) {
    findings.push_back(finding(codes::teardown_memory_not_released,
                               "{} of {}'s memory is taken, and no process holds it",
                               mebibytes(leftovers.leaked_bytes), gpu.label)
                           .on(gpu));
  }
  return findings;
}

std::string describe_unexplained(const Leftovers& leftovers) {
  return fmt::format("{} is held by {}, of no job that is known to be running", leftovers.gpu.label,
                     fmt::join(mapped(leftovers.unexplained, describe), ", "));
}

}  // namespace gpuvet
