#include "harness/hooks/hook.hpp"

#include "harness/base/calendar.hpp"
#include "harness/base/process/child.hpp"
#include "harness/base/process/proc.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/hooks/state_folder.hpp"
#include "harness/judge/driver.hpp"
#include "harness/judge/health.hpp"
#include "harness/judge/leftovers.hpp"
#include "harness/judge/links.hpp"
#include "harness/judge/waivers.hpp"
#include "harness/model/allocation.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/check_name.hpp"
#include "harness/model/cuda_result.hpp"
#include "harness/model/ownership.hpp"
#include "harness/observe/survey.hpp"
#include "harness/record/drain_limit.hpp"
#include "harness/record/look.hpp"
#include "harness/run/supervisor.hpp"

namespace gpuvet {
namespace {

/// A job waits for its prolog. A driver that takes longer is left to the health check.
constexpr double seconds_for_job_hook = 14;

bool is_of_other_gpu(const Finding& found, const std::optional<std::vector<Gpu>>& own) {
  return found.subject.gpu && !(own && has(*own, found.subject.gpu->pci, &Gpu::pci));
}

/// Why NVML cannot show the job's GPUs, if that is the node's fault and not that of another job's GPU.
HookVerdict diagnose_driver(const std::optional<std::vector<Gpu>>& own, RunOptions options,
                            Interruption& interruption) {
  // Requirements and commands are the health check's business.
  options.rules = {.waivers = options.rules.waivers};
  HookVerdict verdict{.report = look_passively(options, seconds_for_job_hook, interruption).report};
  verdict.faults = filtered(errors_in(verdict.report), [&](const Finding& found) {
    return found.is_fault_of_node() && found.code != codes::runtime_hang && !is_of_other_gpu(found, own);
  });
  if (verdict.faults.empty()) verdict.why_unknown = why_no_pass(verdict.report);
  return verdict;
}

/// Any user can give a process that name. The kernel cuts it to 15 letters.
bool is_fabric_manager(const Process& process) {
  return process.name == "nv-fabricmanage" && real_uid_of(process.pid) == 0U;
}

/// Before Hopper, NVML does not tell the fabric's state, and only cuInit does. That takes seconds, so it is
/// asked only if no Fabric Manager is to be seen. That alone proves nothing: it may run in another machine.
bool must_ask_cuda_for_fabric(const Snapshot& node) {
  const auto tells_its_state = [](const NvmlDevice& device) {
    return device.fabric && device.fabric->state != Fabric::not_supported;
  };
  return node.has_nvswitch() && std::ranges::none_of(node.nvml.devices, tells_its_state) &&
         std::ranges::none_of(all_processes(), is_fabric_manager);
}

/// It only lists the GPUs. Nothing if that crashes or takes too long.
std::optional<CudaView> ask_cuda_apart(Interruption& interruption) {
  Child lister{helper_command("cuda-view")};
  lister.await_exit(deadline_in(seconds_for_job_hook), interruption.descriptor());
  const auto view = lister.receive();
  if (!view) return std::nullopt;
  return view->get<CudaView>();
}

/// Each is named after the check of the health check whose pass closes it.
std::vector<Finding> what_the_driver_reports(const std::vector<Gpu>& own, const Snapshot& node) {
  std::vector<Finding> findings;
  const auto take = [&](const Judgement& verdict, const std::string& check) {
    if (verdict.result().status != Status::fail) return;
    for (auto found : verdict.result().findings) {
      found.found_by = check;
      const bool is_fatal =
          is_reported_by_driver(fault_of(found)) || found.code == codes::driver_fabric_manager;
      if (found.severity == Severity::error && is_fatal && !is_of_other_gpu(found, own))
        findings.push_back(found);
    }
  };
  for (const auto& gpu : own) {
    const auto& health = nvml_device_of(gpu, node)->health;
    take(judge_ecc(gpu, health), name_on_part(check_names::health_ecc, gpu.label));
    take(judge_rows(gpu, health), name_on_part(check_names::health_rows, gpu.label));
    take(judge_recovery(gpu, health), name_on_part(check_names::health_reset, gpu.label));
  }
  const bool is_not_ready = node.cuda.library.init_result == cuda_result::system_not_ready;
  take(is_not_ready ? judge_fabric_manager(node) : judge_fabric_registration(node),
       check_names::driver_fabric);
  return findings;
}

HookVerdict look_at_jobs_gpus(Hook hook, RunOptions options, const std::string& job,
                              Interruption& interruption) {
  auto node = survey_apart({.paths = options.paths,
                            .find_gpu_processes = true,
                            .find_grant = true,
                            .is_passive = true,
                            .asks_only_faults = true},
                           seconds_for_job_hook, interruption.descriptor());
  if (node.cut_short) return {.why_unknown = node.cut_short->describe()};
  if (lacks_a_gpu(node, options)) distrust_positions(options.rules.waivers);
  const auto own = gpus_of_hooks_job(node);
  const auto is_listed = [&](const Gpu& gpu) { return nvml_device_of(gpu, node) != nullptr; };
  if (!node.nvml.library.works() || (own && !std::ranges::all_of(*own, is_listed)))
    return diagnose_driver(own, options, interruption);

  HookVerdict verdict{.report = {.verdict = Status::pass}};
  if (!own)
    verdict.why_unknown =
        "gres.conf does not tell which GPUs are the job's, so only its processes were looked for";
  if (own && must_ask_cuda_for_fabric(node)) {
    const auto cuda = ask_cuda_apart(interruption);
    if (!cuda) verdict.why_unknown = "CUDA did not tell whether the fabric is ready";
    node.cuda = cuda.value_or(CudaView{});
  }
  auto findings = own ? what_the_driver_reports(*own, node) : std::vector<Finding>{};
  const auto ended_job = hook == Hook::epilog ? job : "";
  for (const auto& gpu : listed_gpus(node)) {
    auto leftovers = leftovers_on(gpu, node, "", ended_job);
    // A process of the job itself is the job's doing on any GPU.
    if (!own || !has(*own, gpu.id(), &Gpu::id)) {
      std::erase_if(leftovers.processes, [&](const GpuProcess& holder) { return holder.job != ended_job; });
      leftovers.leaked_bytes = 0;
    } else if (!leftovers.unexplained.empty()) {
      verdict.why_unknown = describe_unexplained(leftovers);
    }
    for (auto found : findings_of(leftovers)) {
      const bool is_process = found.code == codes::teardown_leftover_process;
      found.found_by = name_on_part(
          is_process ? check_names::teardown_leftovers : check_names::teardown_memory_free, gpu.label);
      findings.push_back(found);
    }
  }
  for (auto& found : findings) {
    if (waive(found, options.rules.waivers, local_day())) {
      verdict.report.findings.push_back(found);
    } else {
      verdict.faults.push_back(found);
    }
  }
  return verdict;
}

}  // namespace

HookVerdict check_jobs_gpus(Hook hook, const RunOptions& options, double seconds_to_wait,
                            Interruption& interruption) {
  const auto job = variable("SLURM_JOB_ID").value_or("");
  if (job.empty()) return {.why_unknown = "SLURM_JOB_ID is not set, so this is no prolog or epilog"};
  if (variable("SLURM_JOB_GPUS").value_or("").empty()) return {.report = {.verdict = Status::pass}};

  // The driver takes a moment to free what a dead process held.
  for (const auto deadline = deadline_in(seconds_to_wait);;) {
    const bool is_last_look = has_passed(deadline);
    auto verdict = look_at_jobs_gpus(hook, options, job, interruption);
    const bool is_lasting = has(mapped(verdict.faults, fault_of), true, is_reported_by_driver);
    if (verdict.faults.empty() || is_lasting || is_last_look) return verdict;
    if (interruption.sleep_until(std::min(deadline, deadline_in(0.5)))) return {.why_unknown = "interrupted"};
  }
}

void leave_note_of_refusal(const std::vector<Finding>& faults, const std::string& state_folder,
                           bool is_simulated) {
  const auto now = std::time(nullptr);
  HookState note{.record = {.node = node_name_in_slurm(),
                            .is_simulated = is_simulated,
                            .faults = mapped(faults, fault_of)}};
  for (auto& fault : note.record.faults) {
    fault.first_seen = fault.last_seen = now;
    fault.is_from_hook = fault.is_named = fault.calls_for_drain = true;
    // As when the health check sees that counter grow. A reboot before its next call would clear the counter.
    fault.needs_load = fault.code == codes::hardware_ecc_uncorrectable;
  }
  note.record.drain = {.time = now, .is_slurms = true};
  StateFolder{state_folder, note.record.node, is_simulated}.write(note);
}

}  // namespace gpuvet
