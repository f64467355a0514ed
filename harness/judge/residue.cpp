#include "harness/judge/residue.hpp"

#include <fmt/format.h>

#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/judge/holders.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/ownership.hpp"

namespace gpuvet {

Residue residue_on(const Gpu& gpu, const Snapshot& node, const std::string& running_job,
                   const std::string& ended_job) {
  Residue residue{.gpu = gpu};
  const auto* device = nvml_device_of(gpu, node);
  if (device == nullptr || !device->minor) return residue;
  const auto& occupants = node.occupants;
  residue.holders =
      filtered(occupants.holders, [&](const Holder& holder) { return has(holder.minors, device->minor); });

  const auto usage = usage_of(gpu, node).value_or(Usage{});
  // An idle GPU shows a few MiB, and a context alone takes several hundred.
  const bool is_memory_taken = usage.used_bytes > std::min(usage.total_bytes / 50, std::uint64_t{256} << 20U);
  // MIG instances share their GPU's device file, so a holder may belong to another instance.
  if (gpu.mig_uuid.empty() || !usage.compute_pids.empty() || is_memory_taken) {
    residue.leftovers = filtered(residue.holders, [&](const Holder& holder) {
      const bool is_of_ended_job =
          !ended_job.empty() && holder.job == ended_job && holder.uses_cuda && !is_service(holder);
      return is_of_ended_job || is_leftover(holder, occupants, running_job);
    });
  }

  const bool may_have_an_owner =
      occupants.not_inspected > 0 || !std::ranges::all_of(residue.holders, is_service) ||
      usage.processes_result != 0 || !usage.compute_pids.empty() || usage.has_graphics;
  if (usage.memory_result == 0 && is_memory_taken && !usage.is_numa_memory && !may_have_an_owner)
    residue.leaked_bytes = usage.used_bytes;
  return residue;
}

std::vector<Finding> findings_of(const Residue& residue) {
  const auto& gpu = residue.gpu;
  auto findings = mapped(residue.leftovers, [&](const Holder& holder) {
    return finding(codes::teardown_leftover_process, "{} still holds {}, although its job {} has ended",
                   describe(holder), gpu.label, holder.job)
        .on(gpu);
  });
  if (residue.leaked_bytes > 0) {
    findings.push_back(finding(codes::teardown_memory_not_released,
                               "{} of {}'s memory is taken, and no process holds it",
                               mebibytes(residue.leaked_bytes), gpu.label)
                           .on(gpu));
  }
  return findings;
}

}  // namespace gpuvet
