// What does the driver itself say of each GPU: before the run, under load, and afterwards?
#include "harness/judge/health.hpp"

#include <fmt/ranges.h>

#include "harness/base/ranges.hpp"
#include "harness/experiments/exact_work.hpp"
#include "harness/experiments/exercises.hpp"
#include "harness/judge/changes.hpp"
#include "harness/judge/xid.hpp"
#include "harness/model/ownership.hpp"
#include "harness/observe/health_view.hpp"
#include "harness/run/check.hpp"

namespace gpuvet {
namespace {

constexpr std::size_t load_samples = 10;

class GpuHealth : public Check {
 protected:
  /// As it was before any GPU work.
  [[nodiscard]] Health at_start() const {
    const auto* device = nvml_device_of(gpu(), host());
    if (device == nullptr) throw std::runtime_error{"NVML does not list " + gpu().label};
    return device->health;
  }

  /// Throws if the GPU was unknown from the start. Skips, and gives null, if there was no second look.
  const Snapshot* at_end() {
    static_cast<void>(at_start());
    if (!situation().at_end) [] { GTEST_SKIP() << "a fault at the start kept the GPUs from working"; }();
    return situation().at_end ? &*situation().at_end : nullptr;
  }

  /// An idle GPU lowers its clocks and narrows its link, so each sample is taken while `work` runs.
  std::vector<Health> samples_during(const std::function<void()>& work) {
    working_on({"keeping the GPU busy", gpu()});
    const HealthProbe probe{gpu()};
    std::vector<Health> samples;
    while (samples.size() < load_samples) {
      work();
      samples.push_back(probe.sample().health);
      open(gpu()).synchronize();
    }
    return samples;
  }
};

CheckSpec from_nvml(Stage stage) {
  return {.stage = stage, .scope = Scope::gpu, .modes = Modes::host, .needs_only_nvml = true};
}

const CheckSpec under_load{.stage = Stage::load,
                           .scope = Scope::gpu,
                           .work = Work::on_gpus,
                           .modes = Modes::host,
                           .level = Level::standard};

GPUVET_CHECK_F(GpuHealth, health, ecc, from_nvml(Stage::health)) { adopt(judge_ecc(gpu(), at_start())); }
GPUVET_CHECK_F(GpuHealth, health, rows, from_nvml(Stage::health)) { adopt(judge_rows(gpu(), at_start())); }
GPUVET_CHECK_F(GpuHealth, health, reset, from_nvml(Stage::health)) {
  adopt(judge_recovery(gpu(), at_start()));
}
GPUVET_CHECK_F(GpuHealth, health, inforom, from_nvml(Stage::health)) {
  adopt(judge_inforom(gpu(), at_start()));
}
GPUVET_CHECK_F(GpuHealth, health, power, from_nvml(Stage::health)) { adopt(judge_power(gpu(), at_start())); }

GPUVET_CHECK(health, persistence, .stage = Stage::health, .modes = Modes::host) {
  adopt(judge_persistence(host().nvml.devices));
}

GPUVET_CHECK_F(GpuHealth, health, pcie, under_load) {
  constexpr double seconds_per_sample = 0.03;
  const Device& device = open(gpu());
  const DeviceBuffer buffer{device, share_of_free_memory(device, 128, std::size_t{16} << 20U)};
  const std::vector<std::byte> bytes(buffer.size());
  const auto samples = samples_during([&] {
    buffer.upload(bytes);
    start_spinning(buffer, seconds_per_sample);
  });
  adopt(judge_pcie_link(gpu(), samples, host()));
}

GPUVET_CHECK_F(GpuHealth, health, clocks, under_load) {
  const TensorLoad load{open(gpu()), seed()};
  adopt(judge_clocks(gpu(), samples_during([&] {
                       for (auto runs = Stopwatch::runs_for(gpu().memory_bytes); runs > 0; --runs)
                         load.work().queue();
                     })));
}

GPUVET_CHECK_F(GpuHealth, health, xids, from_nvml(Stage::last_look)) {
  if (at_end() == nullptr) return;
  if (!situation().xids.contains(gpu().uuid))
    return cannot_tell("the process that listened for Xids was lost");
  const auto& [result, counts] = situation().xids.at(gpu().uuid);
  const auto numbers = each(counts, [](const auto& entry) { return entry.first; });
  Judgement verdict;
  for (const int number : numbers) {
    auto found = diagnose_xid(number);
    if (!found || found->action == Action::fix_job) continue;
    found->on(gpu()).message += ", during the run";
    found->severity == Severity::error ? verdict.fail(*found) : verdict.warn(*found);
  }
  verdict.require({result}, "Xid events", gpu());
  adopt(verdict.note(numbers.empty()
                         ? "no Xid during the run"
                         : fmt::format("only Xid {}, which is no failure", fmt::join(numbers, " and "))));
}

GPUVET_CHECK_F(GpuHealth, health, counters, .stage = Stage::last_look, .scope = Scope::gpu,
               .modes = Modes::host, .level = Level::standard, .needs = {"runtime.kernel"},
               .needs_only_nvml = true) {
  if (const auto* later = at_end()) adopt(judge_counters(gpu(), host(), *later, situation().seconds_so_far));
}

GPUVET_CHECK_F(GpuHealth, health, after_run, from_nvml(Stage::last_look)) {
  if (const auto* later = at_end()) adopt(judge_new_faults(gpu(), host(), *later));
}

}  // namespace
}  // namespace gpuvet
