#include "harness/observe/survey.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <set>

#include "harness/base/environment.hpp"
#include "harness/base/ranges.hpp"
#include "harness/model/adapter_roles.hpp"
#include "harness/model/allocation.hpp"
#include "harness/observe/cuda_view.hpp"
#include "harness/observe/holders.hpp"
#include "harness/observe/host_view.hpp"
#include "harness/observe/kernel_view.hpp"
#include "harness/observe/limits.hpp"
#include "harness/observe/network_view.hpp"
#include "harness/observe/nvml_view.hpp"
#include "harness/platform/containers/surroundings.hpp"
#include "harness/platform/nvidia/find_nccl.hpp"
#include "harness/platform/slurm/grant.hpp"

namespace gpuvet {
namespace {

/// Any user can give a process that name. Only root's MPS, or our own, takes us as a client.
bool is_mps_for_us(const Process& process) {
  if (process.name != mps_server_name) return false;
  const auto owner = real_uid_of(process.pid);
  return owner == 0U || owner == getuid();
}

/// Kubernetes may leave no mark but its variables.
bool is_in_container(const JobEnvironment& job) {
  return !job.runtime.empty() || variable("KUBERNETES_SERVICE_HOST");
}

JobEnvironment read_job_environment() {
  JobEnvironment job{.mask = variable("CUDA_VISIBLE_DEVICES"),
                     .slurm_job = variable("SLURM_JOB_ID").value_or(""),
                     .runtime = enclosing_runtime(),
                     .nvidia_devices = variable("NVIDIA_VISIBLE_DEVICES").value_or(""),
                     .nvidia_capabilities = variable("NVIDIA_DRIVER_CAPABILITIES").value_or("")};
  // Other CUDA_MPS_ variables prove nothing: a site's modules may always set them.
  job.shares_gpus = variable("SLURM_SHARDS_ON_NODE") || variable("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE") ||
                    std::ranges::any_of(all_processes(), is_mps_for_us);
  for (const auto& [name, value] : current_environment()) {
    if (name.starts_with("NCCL_")) job.nccl_variables[name] = value;
  }
  return job;
}

std::vector<int> known_minors(const Snapshot& snapshot) {
  std::set<int> minors;
  for (const auto& gpu : snapshot.kernel.gpus) {
    if (gpu.minor && !gpu.excluded) minors.insert(*gpu.minor);
  }
  for (const auto& device : snapshot.nvml.devices) {
    if (device.minor) minors.insert(*device.minor);
  }
  return {minors.begin(), minors.end()};
}

void mark_computing(std::vector<GpuProcess>& holders, const NvmlView& nvml) {
  for (auto& holder : holders) {
    holder.is_computing = std::ranges::any_of(nvml.devices, [&](const NvmlDevice& device) {
      return has(device.usage.compute_pids, static_cast<unsigned>(holder.pid));
    });
  }
}

/// CUDA reads its mask once, so this takes a process of its own. It only lists the GPUs.
std::vector<std::string> cuda_uuids_under(const std::vector<int>& mask) {
  auto command = helper_command("cuda-view");
  command.environment["CUDA_VISIBLE_DEVICES"] = fmt::to_string(fmt::join(mask, ","));
  Child lister{command};
  // The survey's own parent keeps the deadline.
  lister.await_exit(Deadline::max());
  const auto view = lister.receive();
  return mapped(view ? view->get<CudaView>().devices : std::vector<CudaDevice>{}, &CudaDevice::bare_uuid);
}

std::string own_nccl() {
  try {
    const auto library = find_nccl("");
    return library ? library->path() : "";
  } catch (const LibraryError&) {
    return {};  // The nccl suite meets the same error, and reports it.
  }
}

}  // namespace

void survey(const SurveyTask& task, const std::function<void(const SurveyProgress&)>& publish) {
  Snapshot snapshot{.environment = read_job_environment()};
  if (task.find_headroom) snapshot.environment.headroom = measure_headroom();
  publish({snapshot, "reading the PCI bus"});
  snapshot.kernel = read_kernel_view(task.paths);
  if (task.find_adapters) {
    snapshot.host = read_host_view(task.paths, snapshot.kernel);
    snapshot.network =
        read_network_view_apart({task.paths, snapshot.kernel, snapshot.host, !task.is_passive});
    snapshot.network.is_withheld = is_in_container(snapshot.environment) && shows_rdma_hardware(snapshot) &&
                                   !can_open_an_adapter(task.paths);
  }
  publish({snapshot, "asking NVML for its GPUs"});
  snapshot.nvml = read_nvml_view(task.asks_only_faults ? NvmlDetail::only_faults : NvmlDetail::everything);
  if (!task.is_passive) {
    publish({snapshot, "asking CUDA for its GPUs"});
    snapshot.cuda = read_cuda_view();
  }
  // The libraries load the modules and create the device files on first use, so these come after them.
  publish({snapshot, "opening the device files"});
  snapshot.kernel = read_kernel_view(task.paths);
  snapshot.files = try_device_files(task.paths, known_minors(snapshot));
  if (task.find_gpu_processes) {
    publish({snapshot, "looking for processes that hold GPUs"});
    snapshot.gpu_processes = find_gpu_processes(task.paths, known_minors(snapshot));
    mark_computing(snapshot.gpu_processes.holders, snapshot.nvml);
  }
  if (task.name_users) {
    publish({snapshot, "looking up the users' names"});
    for (auto& holder : snapshot.gpu_processes.holders) holder.user = user_of(holder.pid);
  }
  if (task.find_grant && !snapshot.environment.slurm_job.empty()) {
    publish({snapshot, "asking Slurm for the job's GPUs"});
    snapshot.grant = read_grant();
    if (!task.is_passive) ask_controller(snapshot.grant, snapshot.environment.slurm_job);
    if (!task.is_passive && needs_slurms_mask(snapshot))
      snapshot.grant.under_slurms_mask = cuda_uuids_under(*granted_indices(snapshot.grant));
  }
  if (task.find_nccl) {
    publish({snapshot, "loading NCCL"});
    snapshot.nccl_path = own_nccl();
  }
  publish({snapshot, ""});
}

Snapshot survey_apart(const SurveyTask& task, double seconds, int cancel) {
  Child surveyor{helper_command("survey")};
  surveyor.send(task);
  const auto status = surveyor.await_exit(deadline_in(seconds), cancel);
  SurveyProgress progress;
  while (const auto message = surveyor.receive()) message->get_to(progress);
  if (!status) progress.snapshot.cut_short = WorkError::timeout(seconds, progress.activity());
  if (status && !status->is_success())
    progress.snapshot.cut_short = WorkError::early_exit(*status, surveyor.output(), progress.activity());
  return progress.snapshot;
}

}  // namespace gpuvet
