// What only the health check asks, since it looks at GPUs that jobs are using.
#include "harness/judge/in_service.hpp"
#include "harness/judge/availability.hpp"
#include "harness/model/ownership.hpp"
#include "harness/run/check.hpp"

namespace gpuvet {
namespace {

const CheckSpec beside_jobs{.on = each_gpu,
                            .modes = Modes::host,
                            .runs_despite_other_faults = true,
                            .in_health_check = InHealthCheck::only};

GPUVET_CHECK(health, in_use, beside_jobs) {
  EXPECT_THAT(record(judge_gpu_in_use(gpu(), host())), HasNoError());
}

// runtime.available asks this too, but cannot tell about a GPU that is busy.
GPUVET_CHECK(runtime, compute_mode, beside_jobs) {
  const auto* device = nvml_device_of(gpu(), host());
  if (device == nullptr) GTEST_SKIP() << "NVML does not list " << gpu().label;
  EXPECT_THAT(record(judge_compute_mode(gpu(), *device)), HasNoError());
}

GPUVET_CHECK(teardown, memory_free, beside_jobs) {
  EXPECT_THAT(record(judge_memory_is_free_again(gpu(), host())), HasNoError());
}

}  // namespace
}  // namespace gpuvet
