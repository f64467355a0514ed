#include "harness/judge/scheduler.hpp"
#include <fmt/ranges.h>
#include <algorithm>
#include <utility>
#include "harness/base/text.hpp"
#include "harness/model/allocation.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/ownership.hpp"
#include "harness/model/runtimes.hpp"

namespace gpuvet {
namespace {

std::string uuids_of(const std::vector<Gpu>& gpus) {
  return fmt::to_string(
      fmt::join(mapped(gpus, [](const Gpu& gpu) { return gpu.label + " " + gpu.id(); }), ", "));
}

Finding seen_beyond_grant(const std::vector<Gpu>& extra, const Snapshot& node) {
  const auto& mask = node.environment.mask;
  auto found = finding(codes::visibility_more_than_allocated, "CUDA has {}, which job {} was not given; {}",
                       labels_of(extra), node.environment.slurm_job,
                       mask ? "CUDA_VISIBLE_DEVICES is '" + *mask + "'" : "no mask is set");
  if (const auto& which = runtime_facts(node.environment.runtime).container_outside_job; !which.empty())
    found.message += ". This is a container, and one that " + which + " is outside the job's cgroup";
  return found.on(extra.front());
}

Finding left_jobs_cgroup(const RuntimeFacts& runtime, const std::string& cgroup,
                         const std::vector<Gpu>& opened) {
  return finding(codes::visibility_more_than_allocated,
                 "{} has put the container into the cgroup {}, outside the job's. There it {}, and Slurm "
                 "cannot end it",
                 runtime.title, cgroup,
                 opened.empty() ? "gets any GPU that it asks for" : "can also open " + labels_of(opened))
      .advising(Action::fix_config, runtime.stay_in_job);
}

}  // namespace

std::optional<Problem> problem_with_grant(const Snapshot& inventory) {
  const auto& grant = inventory.grant;
  const auto& job = inventory.environment.slurm_job;
  const auto indices = granted_indices(grant);
  if (grant.is_elsewhere) {
    return Problem::failure(
        finding(codes::scheduler_no_gpu_allocated, "job {} runs on other nodes than this", job)
            .advising(Action::fix_job, "Start the program with srun."));
  }
  if (!indices)
    return Problem::inconclusive(
        fmt::format("no variable names job {}'s GPUs, and {}", job, grant.error_text));
  if (indices->empty())
    return Problem::failure(
        finding(codes::scheduler_no_gpu_allocated, "job {} has no GPU on this node", job));

  const auto by_variable = grant.by_step_variable ? grant.by_step_variable : grant.by_job_variable;
  if (grant.by_controller && by_variable && !std::ranges::includes(*grant.by_controller, *by_variable)) {
    return Problem::inconclusive(
        fmt::format("Slurm's variables name the indices {}, but the controller gave job {} [{}]",
                    fmt::join(*by_variable, ","), job, fmt::join(*grant.by_controller, ",")));
  }
  return std::nullopt;
}

Judgement judge_grant(const Snapshot& node) {
  Judgement verdict;
  if (const auto reason = why_not_allocated(node)) return verdict.skip(*reason);
  if (const auto problem = problem_with_grant(node)) return verdict.add_problem(*problem);
  const auto& grant = node.grant;
  verdict.note(fmt::format("job {} has the GPU indices {} here", node.environment.slurm_job,
                           fmt::join(*granted_indices(grant), ",")));
  if (!grant.error_text.empty()) verdict.note("by its variables alone, since " + grant.error_text);
  return verdict;
}

Judgement judge_allocation(const NodeView& node, std::optional<int> expected_gpus) {
  Judgement verdict;
  if (const auto reason = why_not_allocated(node.host)) return verdict.skip(*reason);
  const auto indices = granted_indices(node.host.grant).value_or(std::vector<int>{});
  const auto visible = owned_gpus(node.seen);
  const auto allocated = allocated_gpus(node.host);
  const auto counts = fmt::format("Slurm gave job {} {}, and CUDA has {}", node.host.environment.slurm_job,
                                  counted(indices.size(), "GPU"), labels_of(visible));
  verdict.measure({.name = "granted_gpus", .value = static_cast<double>(indices.size()), .unit = "count"});

  if (const auto extra = without(visible, allocated.value_or(visible)); !extra.empty())
    return verdict.fail(node.mode == Mode::host ? seen_beyond_grant(extra, node.seen)
                                                : finding(codes::visibility_more_than_allocated, counts));
  if (visible.size() > indices.size())
    return verdict.fail(finding(codes::visibility_more_than_allocated, counts));
  const bool is_chosen =
      node.host.environment.mask && expected_gpus && std::cmp_equal(*expected_gpus, visible.size());
  if (visible.size() < indices.size() && !is_chosen) {
    const auto on_bus = node.host.kernel.gpus.size();
    const bool is_missing = on_bus != 0 && on_bus < indices.size() && !has_mig(listed_gpus(node.host));
    return verdict.fail(
        is_missing ? finding(codes::hardware_gpu_missing, "{}; the PCI bus has only {}", counts, on_bus)
                         .missing(indices.size() - on_bus)
                   : finding(codes::visibility_fewer_than_allocated, counts));
  }
  if (!allocated)
    return verdict.cannot_tell(counts +
                               ", but slurmd's list cannot be rebuilt to tell whether they are the same");
  return verdict.note(uuids_of(visible));
}

Judgement judge_isolation(const NodeView& node, const std::string& escaped_cgroup) {
  Judgement verdict;
  if (const auto reason = why_not_allocated(node.host)) return verdict.skip(*reason);
  std::vector<Gpu> escaped;
  std::size_t denied = 0;
  for (const auto& card : node.host.kernel.gpus) {
    if (!card.minor || card.excluded || node.host.files.permits(*card.minor)) continue;
    if (node.seen.files.permits(*card.minor)) {
      escaped.push_back(gpu_at(card.pci, node.host));
    } else {
      ++denied;
    }
  }
  append(escaped, without(without(reachable_gpus(node.seen), reachable_gpus(node.host)), escaped));
  if (!escaped_cgroup.empty()) {
    const auto found = left_jobs_cgroup(runtime_facts(node), escaped_cgroup, escaped);
    // A job that has every GPU can take none from another.
    if (denied > 0 || !escaped.empty()) return verdict.fail(found);
    verdict.warn(
        finding(codes::scheduler_devices_unconstrained, found.message).advising(found.action, found.remedy));
  }
  if (!escaped.empty()) {
    return verdict.fail(
        finding(codes::visibility_more_than_allocated, "the container can open {}, which its job cannot",
                labels_of(escaped))
            .advising(Action::fix_config,
                      "The runtime starts containers outside the job's cgroup, as a daemon does. Use one "
                      "that runs them as children of the job."));
  }
  if (is_unconstrained(node.host)) {
    const auto beyond = without(reachable_gpus(node.host), allocated_gpus(node.host).value_or(node.owned));
    const auto others = beyond.empty() ? "other GPUs" : labels_of(beyond);
    verdict.warn(finding(codes::scheduler_devices_unconstrained, "job {} can open {} too",
                         node.host.environment.slurm_job, others));
    return verdict.note("no device cgroup keeps the job from " + others);
  }
  if (denied == 0) return verdict.skip("no other GPU is here for the job to be kept from");
  return verdict.note(fmt::format("the device files of {} do not open", counted(denied, "other GPU")));
}

Judgement judge_whole_node(const NodeView& node) {
  Judgement verdict;
  const auto& on_bus = node.seen.kernel.gpus;
  if (on_bus.empty()) return verdict.cannot_tell("the PCI bus cannot be read from here");
  auto left_out = without(listed_gpus(node.seen), node.owned);
  for (const auto& card : on_bus) {
    if (!has(node.owned, card.pci, &Gpu::pci) && !has(left_out, card.pci, &Gpu::pci))
      left_out.push_back(gpu_at(card.pci, node.seen));
  }
  for (const auto& gpu : left_out) {
    const auto* card = find_by(on_bus, gpu.pci, &PciGpu::pci);
    auto unaccounted = finding(codes::scheduler_gres_misconfigured,
                               gpu.label + " is on the PCI bus, but not among the job's GPUs")
                           .on(gpu);
    const bool is_not_for_jobs =
        card != nullptr && (node.seen.kernel.is_console(*card) || card->is_set_aside());
    if (is_not_for_jobs) {
      verdict.warn(unaccounted);
    } else {
      verdict.fail(unaccounted);
    }
  }
  return verdict.note(fmt::format("{} on the PCI bus, all accounted for", counted(on_bus.size(), "GPU")));
}

}  // namespace gpuvet
