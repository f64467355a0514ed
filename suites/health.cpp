// What does the driver itself say of each GPU: before the run, under load, and afterwards?
#include <fmt/ranges.h>

#include "harness/check/check.hpp"
#include "harness/diagnosis/throttling.hpp"
#include "harness/diagnosis/xid.hpp"
#include "harness/driver/exercises.hpp"
#include "harness/model/ownership.hpp"
#include "harness/node/health_view.hpp"
#include "harness/node/topology.hpp"
#include "harness/support/ranges.hpp"
#include "harness/support/text.hpp"

namespace gpuvet {
namespace {

constexpr std::size_t load_samples = 10;
constexpr double seconds_per_sample = 0.03;
/// A sound link resends a packet now and then. DCGM's limit is the same.
constexpr std::uint64_t most_bad_packets = 100;

class Wellbeing : public Check {
 protected:
  [[nodiscard]] NvmlDevice before() const {
    const auto* device = nvml_device_of(gpu(), host());
    if (device == nullptr) throw std::runtime_error{"NVML does not list " + gpu().label};
    return *device;
  }

  /// Otherwise the check is a skip or inconclusive, and never counts zero errors.
  bool is_known(const Reading& reading, const std::string& what) {
    if (is_unsupported(reading.result)) {
      [&] { GTEST_SKIP() << "the driver does not tell " << what; }();
    } else if (reading.result == NVML_ERROR_GPU_IS_LOST) {
      fail(finding("hardware.fallen-off-bus", fmt::format("asking for {} on {} gave {}", what, gpu().label,
                                                          describe_nvml_result(reading.result)))
               .on(gpu()));
    } else if (reading.result != 0) {
      cannot_tell(fmt::format("asking for {} gave {}", what, describe_nvml_result(reading.result)));
    }
    return reading.result == 0;
  }

  /// An idle GPU lowers its clocks and narrows its link, so these are read while it is kept busy.
  std::vector<Health> samples_under_load() {
    const Device& device = open(gpu());
    working_on({"keeping the GPU busy", gpu()});
    const DeviceBuffer buffer{device, share_of_free_memory(device, 128, std::size_t{64} << 20U)};
    const std::vector<std::byte> bytes(buffer.size());
    const HealthProbe probe{gpu()};
    std::vector<Health> samples;
    while (samples.size() < load_samples) {
      buffer.upload(bytes);
      start_spinning(buffer, seconds_per_sample);
      samples.push_back(probe.health());
      device.synchronize();
    }
    return samples;
  }
};

const CheckSpec passive_health{.stage = Stage::health, .scope = Scope::gpu, .modes = Modes::host};

CheckSpec active_health(Stage stage) {
  return {.stage = stage,
          .scope = Scope::gpu,
          .work = Work::on_gpus,
          .modes = Modes::host,
          .level = Level::standard};
}

GPUVET_CHECK_F(Wellbeing, health, ecc, passive_health) {
  const auto errors = before().health.uncorrected_errors;
  if (!is_known(errors, "ECC errors")) return;
  measure(
      {.name = "uncorrected_errors", .value = static_cast<double>(errors.value), .unit = "count", .max = 0});
  if (errors.value == 0) return note("no uncorrectable error since the driver was loaded");
  fail(finding("hardware.ecc-uncorrectable",
               fmt::format("{} has had {} since the driver was loaded", gpu().label,
                           counted(errors.value, "uncorrectable error")))
           .on(gpu()));
}

GPUVET_CHECK_F(Wellbeing, health, rows, passive_health) {
  const auto health = before().health;
  if (!is_known(health.remap_pending, "whether memory awaits remapping")) return;
  if (health.remap_failed.result == 0 && health.remap_failed.value != 0) {
    fail(finding("hardware.row-remap", gpu().label + " has failed to remap a bad memory row")
             .on(gpu())
             .advising(Action::repair, "Have the GPU replaced."));
  } else if (health.remap_pending.value != 0) {
    fail(finding("hardware.row-remap", gpu().label + " has bad memory that stays in use until it is reset")
             .on(gpu()));
  }
  note("nothing awaits remapping");
}

GPUVET_CHECK_F(Wellbeing, health, reset, passive_health) {
  constexpr std::uint64_t reboot = 2;
  const auto action = before().health.recovery_action;
  if (!is_known(action, "whether the GPU needs a reset")) return;
  if (action.value == 0) return note("the driver asks for no recovery");
  auto needed = finding("hardware.reset-required", fmt::format("the driver asks for recovery action {} on {}",
                                                               action.value, gpu().label));
  fail((action.value == reboot ? needed.advising(Action::reboot, "Drain and reboot the node.") : needed)
           .on(gpu()));
}

// A badly seated card trains to fewer lanes and still computes correctly.
GPUVET_CHECK_F(Wellbeing, health, pcie, active_health(Stage::load)) {
  const auto samples = samples_under_load();
  auto best = std::ranges::max(samples, {}, [](const Health& one) {
    return std::pair{one.pcie_width.value, one.pcie_generation.value};
  });
  for (const auto& reading :
       {best.pcie_width, best.most_pcie_width, best.pcie_generation, best.most_pcie_generation}) {
    if (!is_known(reading, "the PCIe link's state")) return;
  }
  best.most_pcie_width.value = lanes_of(gpu(), best, situation().paths);

  measure({.name = "pcie_width", .value = static_cast<double>(best.pcie_width.value), .unit = "lanes"});
  measure({.name = "pcie_generation",
           .value = static_cast<double>(best.pcie_generation.value),
           .unit = "generation"});
  const auto state =
      fmt::format("generation {} x{} under load, of {} x{}", best.pcie_generation.value,
                  best.pcie_width.value, best.most_pcie_generation.value, best.most_pcie_width.value);
  if (best.pcie_width.value < best.most_pcie_width.value ||
      best.pcie_generation.value < best.most_pcie_generation.value)
    fail(finding("hardware.pcie", fmt::format("{}'s link runs at {}", gpu().label, state)).on(gpu()));
  note(state);
}

GPUVET_CHECK_F(Wellbeing, health, clocks, active_health(Stage::load)) {
  const auto reasons = each(samples_under_load(), &Health::clock_reasons);
  for (const auto& reading : reasons) {
    if (!is_known(reading, "why clocks are lowered")) return;
  }
  if (const auto throttled = diagnose_throttling(reasons, gpu())) fail(*throttled);
  note("neither heat nor the power supply lowers the clocks");
}

GPUVET_CHECK_F(Wellbeing, health, xids, .stage = Stage::counters, .scope = Scope::gpu, .modes = Modes::host,
               .level = Level::standard) {
  if (!situation().xids.contains(gpu().uuid))
    return cannot_tell("the process that listened for Xids was lost");
  const auto& [result, numbers] = situation().xids.at(gpu().uuid);
  for (const int number : numbers) {
    auto found = diagnose_xid(number);
    if (!found || found->action == Action::fix_job) continue;
    found->on(gpu()).message += ", during the run";
    found->severity == Severity::error ? fail(*found) : warn(*found);
  }
  if (numbers.empty() && !is_known({result}, "Xid events")) return;
  if (result != 0) cannot_tell("listening for Xids ended with " + describe_nvml_result(result));
  note(numbers.empty() ? "no Xid during the run"
                       : fmt::format("only Xid {}, which is no failure", fmt::join(numbers, " and ")));
}

// What was counted before the run may be months old, so only increases count.
GPUVET_CHECK_F(Wellbeing, health, counters, active_health(Stage::counters)) {
  const auto earlier = before();
  const auto later = HealthProbe{gpu()}.health(earlier.links);
  std::size_t compared = 0;
  const auto increase = [&](const Reading& first, const Reading& second) -> std::uint64_t {
    if (is_unsupported(first.result) || !is_known(first, "an error counter")) return 0;
    if (second.result != 0) cannot_tell("an error counter now gives " + describe_nvml_result(second.result));
    ++compared;
    return second.result == 0 ? second.value - std::min(first.value, second.value) : 0;
  };

  if (const auto errors = increase(earlier.health.uncorrected_errors, later.uncorrected_errors);
      errors != 0) {
    fail(finding("hardware.ecc-uncorrectable",
                 fmt::format("{} had {} during the run", gpu().label, counted(errors, "uncorrectable error")))
             .on(gpu()));
  }
  for (std::size_t place = 0; const auto& link : earlier.health.links) {
    const auto& afterwards = later.links.at(place++);
    const auto bad_packets = increase(link.bad_packets, afterwards.bad_packets);
    const auto recoveries = increase(link.recoveries, afterwards.recoveries);
    if (bad_packets <= most_bad_packets && recoveries == 0) continue;
    auto noisy =
        finding("hardware.nvlink",
                fmt::format("link {} of {} had {} and retrained {} during the run", link.link, gpu().label,
                            counted(bad_packets, "bad packet"), counted(recoveries, "time")));
    noisy.subject.link = link.link;
    const auto* wired = find_by(earlier.links, link.link, &NvLink::index);
    const bool is_direct = !wired->to_switch && !wired->remote_pci.empty();
    fail(is_direct ? noisy.between(gpu(), gpu_at(wired->remote_pci, host())) : noisy.on(gpu()));
  }
  if (compared == 0) GTEST_SKIP() << "the driver tells no error counter";
  note(fmt::format("{} within their limits", counted(compared, "counter")));
}

}  // namespace
}  // namespace gpuvet
