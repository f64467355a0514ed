#include "harness/judge/holders.hpp"
#include <array>

namespace gpuvet {
namespace {

/// As the kernel cuts them, to 15 bytes. These hold GPUs by right, even if a job happened to start them.
constexpr auto services = std::to_array<std::string_view>(
    {"nvidia-persiste", "nv-fabricmanage", "nv-hostengine", "dcgm-exporter", "nvidia-smi", "nvtop", "nvitop",
     mps_server_name, "nvidia-imex", "nvidia-powerd", "slurmd", "slurmstepd"});

}  // namespace

bool is_service(const GpuProcess& holder) {
  // A job's process can take any name, but of these only MPS computes for a job.
  const bool is_in_disguise = holder.is_computing && !holder.job.empty() && !holder.is_mps_server();
  return has(services, holder.name) && !is_in_disguise;
}

bool is_leftover(const GpuProcess& holder, const GpuProcesses& gpu_processes, const std::string& our_job) {
  if (!holder.uses_cuda || is_service(holder) || holder.job.empty() || holder.job == our_job) return false;
  if (!gpu_processes.running_jobs) return false;
  return !has(*gpu_processes.running_jobs, holder.job);
}

}  // namespace gpuvet
