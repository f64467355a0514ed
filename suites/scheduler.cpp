// Are the GPUs that we see the ones that Slurm gave this job, and does anything enforce that?
#include <fmt/ranges.h>

#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/model/allocation.hpp"
#include "harness/model/ownership.hpp"
#include "harness/run/check.hpp"

namespace gpuvet {
namespace {

std::string uuids_of(const std::vector<Gpu>& gpus) {
  return fmt::to_string(
      fmt::join(each(gpus, [](const Gpu& gpu) { return gpu.label + " " + gpu.id(); }), ", "));
}

Finding seen_beyond_grant(const std::vector<Gpu>& extra, const Snapshot& node) {
  const auto& mask = node.environment.mask;
  auto found = finding(
      "visibility.more-than-allocated",
      fmt::format("CUDA has {}, which job {} was not given; {}", labels_of(extra), node.environment.slurm_job,
                  mask ? "CUDA_VISIBLE_DEVICES is '" + *mask + "'" : "no mask is set"));
  if (node.grant.is_in_daemons_container) {
    found.message += ". This is a container, and one that Docker's daemon starts is outside the job's cgroup";
    found.remedy = R"sh(Start it with `docker run --gpus "\"device=$(gpuvet allocated --uuids)\""`.)sh";
  }
  return found.on(extra.front());
}

// Before CUDA is judged, since a job without a GPU is why CUDA then finds none.
GPUVET_CHECK(scheduler, grant, .stage = Stage::grant, .modes = Modes::host) {
  if (const auto reason = why_not_allocated(seen())) GTEST_SKIP() << *reason;
  if (const auto trouble = trouble_with_grant(seen())) return report(*trouble);
  const auto& grant = seen().grant;
  note(fmt::format("job {} has the GPU indices {} here", seen().environment.slurm_job,
                   fmt::join(*granted_indices(grant), ",")));
  if (!grant.complaint.empty()) note("by its variables alone, since " + grant.complaint);
}

GPUVET_CHECK(scheduler, allocation, .stage = Stage::visibility) {
  if (const auto reason = why_not_allocated(host())) GTEST_SKIP() << *reason;
  const auto indices = granted_indices(host().grant).value_or(std::vector<int>{});
  const auto visible = owned_gpus(seen());
  const auto allocated = allocated_gpus(host());
  const auto counts = fmt::format("Slurm gave job {} {}, and CUDA has {}", host().environment.slurm_job,
                                  counted(indices.size(), "GPU"), labels_of(visible));
  measure({.name = "granted_gpus", .value = static_cast<double>(indices.size()), .unit = "count"});

  if (const auto extra = without(visible, allocated.value_or(visible)); !extra.empty())
    return fail(mode() == Mode::host ? seen_beyond_grant(extra, seen())
                                     : finding("visibility.more-than-allocated", counts));
  if (visible.size() > indices.size()) return fail(finding("visibility.more-than-allocated", counts));
  if (visible.size() < indices.size()) {
    const auto on_bus = host().kernel.gpus.size();
    const bool is_missing = on_bus != 0 && on_bus < indices.size() && !has_mig(listed_gpus(host()));
    return fail(is_missing ? finding("hardware.gpu-missing",
                                     fmt::format("{}; the PCI bus has only {}", counts, on_bus))
                           : finding("visibility.fewer-than-allocated", counts));
  }
  if (!allocated)
    return cannot_tell(counts + ", but slurmd's list cannot be rebuilt to tell whether they are the same");
  note(uuids_of(visible));
}

// A mask is only a convention. What counts is which device files open.
GPUVET_CHECK(scheduler, isolation, .stage = Stage::visibility) {
  if (const auto reason = why_not_allocated(host())) GTEST_SKIP() << *reason;
  std::vector<Gpu> escaped;
  std::size_t denied = 0;
  for (const auto& card : host().kernel.gpus) {
    if (!card.minor || card.excluded || host().files.permits(*card.minor)) continue;
    seen().files.permits(*card.minor) ? escaped.push_back(gpu_at(card.pci, host()))
                                      : static_cast<void>(++denied);
  }
  append(escaped, without(without(reachable_gpus(seen()), reachable_gpus(host())), escaped));
  if (!escaped.empty()) {
    return fail(
        finding("visibility.more-than-allocated",
                fmt::format("the container can open {}, which its job cannot", labels_of(escaped)))
            .advising(Action::fix_config,
                      "The runtime starts containers outside the job's cgroup, as a daemon does. Use one "
                      "that runs them as children of the job."));
  }
  if (is_unconstrained(host())) {
    const auto others = labels_of(without(reachable_gpus(host()), owned()));
    warn(finding("scheduler.devices-unconstrained",
                 fmt::format("job {} can open {} too", host().environment.slurm_job, others)));
    return note("only the mask keeps the job from " + others);
  }
  if (denied == 0) GTEST_SKIP() << "no other GPU is here for the job to be kept from";
  note(fmt::format("the device files of {} do not open", counted(denied, "other GPU")));
}

// A GPU that Slurm does not know is in no job, so no other check would ever touch it.
GPUVET_CHECK(scheduler, whole_node, .stage = Stage::visibility, .modes = Modes::host,
             .occasion = Occasion::whole_node) {
  const auto& on_bus = seen().kernel.gpus;
  if (on_bus.empty()) return cannot_tell("the PCI bus cannot be read from here");
  auto left_out = without(listed_gpus(seen()), owned());
  for (const auto& card : on_bus) {
    if (!has(owned(), card.pci, &Gpu::pci) && !has(left_out, card.pci, &Gpu::pci))
      left_out.push_back(gpu_at(card.pci, seen()));
  }
  for (const auto& gpu : left_out) {
    const auto* card = find_by(on_bus, gpu.pci, &PciGpu::pci);
    auto unaccounted = finding("scheduler.gres-misconfigured",
                               gpu.label + " is on the PCI bus, but not among the job's GPUs")
                           .on(gpu);
    card != nullptr && (seen().kernel.is_console(*card) || card->is_set_aside()) ? warn(unaccounted)
                                                                                 : fail(unaccounted);
  }
  note(fmt::format("{} on the PCI bus, all accounted for", counted(on_bus.size(), "GPU")));
}

}  // namespace
}  // namespace gpuvet
