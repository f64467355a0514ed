// What does the driver itself say of each GPU: before the run, under load, and afterwards?
#include "harness/judge/health.hpp"
#include <stdexcept>
#include "harness/experiments/load.hpp"
#include "harness/judge/changes.hpp"
#include "harness/judge/load.hpp"
#include "harness/model/ownership.hpp"
#include "harness/run/check.hpp"
#include "suites/needs.hpp"

namespace gpuvet {
namespace {

class GpuHealth : public Check {
 protected:
  /// As it was before any GPU work.
  [[nodiscard]] Health at_start() const {
    const auto* device = nvml_device_of(gpu(), host());
    if (device == nullptr) throw std::runtime_error{"NVML does not list " + gpu().label};
    return device->health;
  }
};

CheckSpec before_work(DumpJudge on_dumps) {
  return {.on = each_gpu,
          .role = Role::before_gpu_work,
          .modes = Modes::host,
          .runs_despite_other_faults = true,
          .in_health_check = InHealthCheck::too,
          .on_dumps = on_dumps};
}

GPUVET_CHECK_F(GpuHealth, health, ecc, before_work(of_each_gpus_health<judge_ecc>)) {
  EXPECT_THAT(record(judge_ecc(gpu(), at_start())), HasNoError());
}

GPUVET_CHECK_F(GpuHealth, health, rows, before_work(of_each_gpus_health<judge_rows>)) {
  EXPECT_THAT(record(judge_rows(gpu(), at_start())), HasNoError());
}

GPUVET_CHECK_F(GpuHealth, health, reset, before_work(of_each_gpus_health<judge_recovery>)) {
  EXPECT_THAT(record(judge_recovery(gpu(), at_start())), HasNoError());
}

GPUVET_CHECK_F(GpuHealth, health, inforom, before_work(of_each_gpus_health<judge_inforom>)) {
  EXPECT_THAT(record(judge_inforom(gpu(), at_start())), HasNoError());
}

GPUVET_CHECK_F(GpuHealth, health, power, before_work(of_each_gpus_health<judge_power>)) {
  EXPECT_THAT(record(judge_power(gpu(), at_start())), HasNoError());
}

Judgement judge_saved_persistence(const Snapshot& node, const Requirements& /*required*/) {
  return judge_persistence(node.nvml.devices);
}

GPUVET_CHECK(health, persistence, .role = Role::before_gpu_work, .modes = Modes::host,
             .on_dumps = judge_saved_persistence) {
  EXPECT_THAT(record(judge_persistence(host().nvml.devices)), HasNoError());
}

CheckSpec under_load(DumpJudge on_dumps) {
  return {.on = each_gpu,
          .work = Work::on_gpus,
          .modes = Modes::host,
          .level = Level::standard,
          .after = arithmetic_tests,
          .on_dumps = on_dumps};
}

Judgement judge_saved_clocks(const Gpu& gpu, const Health& health) { return judge_clocks(gpu, {health}); }

GPUVET_CHECK(health, pcie, under_load(of_each_gpu<judge_idle_pcie_link>)) {
  const Device& device = open(gpu());
  working_on({"keeping the GPU busy", gpu()});
  EXPECT_THAT(record(judge_pcie_link(gpu(), sample_during_host_copies(gpu(), device), host())), HasNoError());
}

GPUVET_CHECK(health, clocks, under_load(of_each_gpus_health<judge_saved_clocks>)) {
  const Device& device = open(gpu());
  working_on({"keeping the GPU busy", gpu()});
  EXPECT_THAT(record(judge_clocks_under_load(gpu(), sample_during_tensor_load(gpu(), device, seed()))),
              HasNoError());
}

class AfterTheRun : public GpuHealth {
  void require_what_it_needs() override {
    static_cast<void>(at_start());  // It throws for a GPU that NVML never listed.
    if (!last_look().snapshot) GTEST_SKIP() << "a fault at the start kept the GPUs from working";
  }
};

CheckSpec after_the_run(Level level, std::vector<std::string> needs = {}) {
  return {.on = each_gpu,
          .role = Role::after_run,
          .modes = Modes::host,
          .level = level,
          .needs = std::move(needs),
          .uses = {Input::last_look},
          .runs_despite_other_faults = true};
}

GPUVET_CHECK_F(AfterTheRun, health, xids, after_the_run(Level::quick)) {
  EXPECT_THAT(record(judge_xids(gpu(), last_look().xids)), HasNoError());
}

GPUVET_CHECK_F(AfterTheRun, health, counters, after_the_run(Level::standard, {"runtime.kernel"})) {
  EXPECT_THAT(record(judge_counters(gpu(), host(), *last_look().snapshot, last_look().seconds_since_start)),
              HasNoError());
}

GPUVET_CHECK_F(AfterTheRun, health, after_run, after_the_run(Level::quick)) {
  EXPECT_THAT(record(judge_new_faults(gpu(), host(), *last_look().snapshot)), HasNoError());
}

}  // namespace
}  // namespace gpuvet
