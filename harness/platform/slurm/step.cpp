#include "harness/platform/slurm/step.hpp"
#include <fmt/format.h>
#include <algorithm>
#include "harness/base/environment.hpp"
#include "harness/base/text.hpp"
#include "harness/base/usage_error.hpp"

namespace gpuvet {

Rendezvous rendezvous_of_step(const fs::path& parent) {
  const auto number = [](const char* name) {
    return parse_integer<int>(variable(name).value_or("")).value_or(-1);
  };
  const int size = number("SLURM_STEP_NUM_NODES");
  if (size < 2 || size != number("SLURM_STEP_NUM_TASKS") || number("SLURM_PROCID") < 0)
    throw UsageError{"--multinode must be started by srun, with one task on each of two or more nodes"};
  // A requeued job has the same job and step numbers again.
  const auto name = fmt::format(".meeting-{}.{}.{}", number("SLURM_JOB_ID"), number("SLURM_STEP_ID"),
                                std::max(0, number("SLURM_RESTART_COUNT")));
  return {.folder = fs::absolute(parent) / name, .index = number("SLURM_PROCID"), .size = size};
}

}  // namespace gpuvet
