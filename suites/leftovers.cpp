// Did an earlier job leave a process on our GPUs?
#include "harness/check/check.hpp"
#include "harness/node/holders.hpp"
#include "harness/node/ownership.hpp"
#include "harness/support/ranges.hpp"
#include "harness/support/text.hpp"

namespace gpuvet {
namespace {

// Device files are searched, not NVML's list: a forked child pins its dead parent's memory without being on
// it.
GPUVET_CHECK(teardown, leftovers, .stage = Stage::leftovers, .scope = Scope::gpu, .modes = Modes::host) {
  if (seen().environment.shares_gpus) GTEST_SKIP() << "the GPU is shared through MPS or shards";
  const auto* device = nvml_device_of(gpu(), seen());
  if (device == nullptr || !device->minor)
    GTEST_SKIP() << "the driver does not say which device file is this GPU's";

  const auto& occupants = seen().occupants;
  const auto usage = usage_of(gpu(), seen()).value_or(Usage{});
  // MIG instances share their GPU's device file, so a holder may belong to another instance.
  const bool may_be_held =
      gpu().mig_uuid.empty() || !usage.compute_pids.empty() || usage.used_bytes > usage.total_bytes / 50;
  for (const auto& holder : occupants.holders) {
    if (!may_be_held || !has(holder.minors, device->minor) ||
        !is_leftover(holder, occupants, seen().environment.slurm_job))
      continue;
    fail(finding("teardown.leftover-process", fmt::format("{} still holds {}, although its job {} has ended",
                                                          describe(holder), gpu().label, holder.job))
             .on(gpu()));
  }
  measure({.name = "processes_not_inspected",
           .value = static_cast<double>(occupants.not_inspected),
           .unit = "count"});
  note(fmt::format("none found; {} could not be inspected",
                   counted(static_cast<std::size_t>(occupants.not_inspected), "process")));
}

}  // namespace
}  // namespace gpuvet
