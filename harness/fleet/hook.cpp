#include "harness/fleet/hook.hpp"

#include <unistd.h>

#include <csignal>
#include <set>

#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/judge/drain.hpp"
#include "harness/judge/residue.hpp"
#include "harness/model/allocation.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/ownership.hpp"
#include "harness/observe/survey.hpp"
#include "harness/run/supervisor.hpp"

namespace gpuvet {
namespace {

constexpr double seconds_per_look = 14;
constexpr double longest_health_wait = 10;
/// Leaves the run its five seconds to end in.
constexpr unsigned seconds_to_health_alarm = 39;

/// Fabric Manager and the services that load modules or create MIG instances get this long to start.
constexpr double seconds_to_boot = 600;

bool has_just_booted(const HostPaths& paths) {
  const auto uptime = parse_decimal(split(read_file(paths.uptime()).value_or(""), ' ').front());
  return uptime && *uptime < seconds_to_boot;
}

/// The message is left out, since a count in it may rise. Either end of a link may come first.
bool is_same_fault(const Finding& one, const Finding& other) {
  const auto identity = [](const Finding& found) {
    const auto address = [](const std::optional<Gpu>& gpu) { return gpu ? gpu->pci : ""; };
    return std::tuple{found.code, std::set{address(found.subject.gpu), address(found.subject.peer)},
                      found.subject.link, found.subject.part.value_or(Part{}).label};
  };
  return identity(one) == identity(other);
}

/// The passive checks of `gpuvet run`, over the whole node, beside those that `options` names. `drains` picks
/// the faults among their findings.
HookVerdict check_passively(RunOptions options, const std::function<bool(const Finding&)>& drains,
                            Interruption& interruption) {
  const auto of_job = filtered(current_environment(), [](const auto& entry) {
    return entry.first == "CUDA_VISIBLE_DEVICES" || entry.first == "SLURM_JOB_ID";
  });
  for (const auto& [name, value] : of_job) unsetenv(name.c_str());
  options.level = Level::quick;
  append(options.only, {"driver", "visibility", "health.ecc", "health.rows", "health.reset", "health.inforom",
                        "health.power", "peer.topology", "peer.links", "teardown.leftovers"});
  options.timeout = seconds_per_look;
  Supervisor supervisor{options, interruption, [](const Progress&) {}};
  supervisor.run();
  for (const auto& [name, value] : of_job) setenv(name.c_str(), value.c_str(), 1);
  const auto report = supervisor.report();
  if (report.verdict == Status::pass) return {};
  if (report.interrupted_by || report.findings.empty()) return {.why_unknown = report.reason};
  // Without persistence mode, a sound driver can take longer than we have.
  HookVerdict verdict;
  for (const auto& check : report.checks) {
    for (const auto& found : check.findings) {
      if (check.status == Status::fail && drains(found) && found.code != codes::runtime_hang &&
          !has(verdict.faults, true, [&](const Finding& known) { return is_same_fault(known, found); }))
        verdict.faults.push_back(found);
    }
  }
  const auto& cause = report.findings.front();
  if (verdict.faults.empty()) verdict.why_unknown = cause.code + ": " + cause.message;
  return verdict;
}

HookVerdict check_health(RunOptions options, double seconds_to_wait, Interruption& interruption) {
  options.only = {"network.adapters", "network.ports", "host.pcie"};
  std::signal(SIGALRM, [](int) { kill(getpid(), SIGTERM); });
  alarm(seconds_to_health_alarm);
  const bool is_booting = has_just_booted(options.paths);
  const auto drains = [&](const Finding& found) {
    return calls_for_drain(found) && !(is_booting && may_pass_after_boot(found));
  };
  auto first = check_passively(options, drains, interruption);
  if (first.faults.empty()) return first;
  interruption.sleep_until(deadline_in(std::min(seconds_to_wait, longest_health_wait)));
  auto second = check_passively(options, drains, interruption);
  std::erase_if(second.faults, [&](const Finding& found) {
    return !has(first.faults, true, [&](const Finding& known) { return is_same_fault(known, found); });
  });
  return second;
}

/// Why NVML cannot show the job's GPUs, if that is the node's fault and not that of another job's GPU.
HookVerdict diagnose_driver(const std::optional<std::vector<Gpu>>& own, const RunOptions& options,
                            Interruption& interruption) {
  auto verdict = check_passively(options, &Finding::is_fault_of_node, interruption);
  std::erase_if(verdict.faults, [&](const Finding& found) {
    return found.subject.gpu && !(own && has(*own, found.subject.gpu->pci, &Gpu::pci));
  });
  return verdict;
}

HookVerdict look_at_jobs_gpus(Hook hook, const RunOptions& options, const std::string& job,
                              Interruption& interruption) {
  const auto node =
      survey_apart({.paths = options.paths, .find_occupants = true, .find_grant = true, .is_passive = true},
                   seconds_per_look, interruption.descriptor());
  if (node.cut_short) return {.why_unknown = node.cut_short->describe()};
  const auto own = gpus_of_hooks_job(node);
  const auto is_listed = [&](const Gpu& gpu) { return nvml_device_of(gpu, node) != nullptr; };
  if (!node.nvml.library.works() || (own && !std::ranges::all_of(*own, is_listed)))
    return diagnose_driver(own, options, interruption);

  HookVerdict verdict;
  if (!own)
    verdict.why_unknown =
        "gres.conf does not tell which GPUs are the job's, so only its processes were looked for";
  const auto ended_job = hook == Hook::epilog ? job : "";
  for (const auto& gpu : listed_gpus(node)) {
    auto residue = residue_on(gpu, node, "", ended_job);
    // A process of the job itself is the job's doing on any GPU.
    if (!own || !has(*own, gpu.id(), &Gpu::id)) {
      std::erase_if(residue.leftovers, [&](const Holder& holder) { return holder.job != ended_job; });
      residue.leaked_bytes = 0;
    } else if (!residue.unexplained.empty()) {
      verdict.why_unknown = describe_unexplained(residue);
    }
    append(verdict.faults, findings_of(residue));
  }
  return verdict;
}

}  // namespace

HookVerdict run_hook(Hook hook, const RunOptions& options, double seconds_to_wait,
                     Interruption& interruption) {
  if (hook == Hook::health) return check_health(options, seconds_to_wait, interruption);
  const auto job = variable("SLURM_JOB_ID").value_or("");
  if (job.empty()) return {.why_unknown = "SLURM_JOB_ID is not set, so this is no prolog or epilog"};
  if (variable("SLURM_JOB_GPUS").value_or("").empty()) return {};

  // The driver takes a moment to free what a dead process held.
  for (const auto deadline = deadline_in(seconds_to_wait);;) {
    const bool is_last_look = has_passed(deadline);
    auto verdict = look_at_jobs_gpus(hook, options, job, interruption);
    if (verdict.faults.empty() || is_last_look) return verdict;
    if (interruption.sleep_until(std::min(deadline, deadline_in(0.5)))) return {.why_unknown = "interrupted"};
  }
}

}  // namespace gpuvet
