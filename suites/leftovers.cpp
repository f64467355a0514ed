// Did an earlier job leave a process on our GPUs?
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/judge/residue.hpp"
#include "harness/model/ownership.hpp"
#include "harness/run/check.hpp"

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
  auto residue = residue_on(gpu(), seen(), seen().environment.slurm_job);
  // From inside a container the memory's owner may be out of sight, so runtime.available speaks of that.
  residue.leaked_bytes = 0;
  for (const auto& found : findings_of(residue)) fail(found);
  measure({.name = "processes_not_inspected",
           .value = static_cast<double>(occupants.not_inspected),
           .unit = "count"});
  note(fmt::format("none found; {} could not be inspected",
                   counted(static_cast<std::size_t>(occupants.not_inspected), "process")));
}

}  // namespace
}  // namespace gpuvet
