// Does every SM get the exact answer, which the host has worked out by itself, and how fast?
#include <fmt/format.h>

#include "harness/check/check.hpp"
#include "harness/diagnosis/throttling.hpp"
#include "harness/driver/exact_work.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/node/health_view.hpp"
#include "harness/speed/figures.hpp"
#include "harness/support/ranges.hpp"
#include "harness/support/text.hpp"
#include "suites/timing.hpp"

namespace gpuvet {
namespace {

class Compute : public TimedCheck {
 protected:
  void test(kernels::Arithmetic kind, const char* name) {
    const Device& device = open(gpu());
    // Larger GPUs are faster too, so their memory sets the amount of work.
    const auto steps = std::clamp<std::uint64_t>(gpu().memory_bytes >> 22U, 16, 32768);
    working_on({fmt::format("doing {} arithmetic", name), gpu()});
    for (const auto& wrong : wrong_sms(compute_on_every_sm(device, kind, seed(), steps), device, name))
      fail(wrong);
    note(fmt::format("{} multiply-adds a thread", steps));
  }

  void judge_tensor_results(const TensorLoad& load) {
    const auto wrong = wrong_sms(load.tallies(), *load.work().device, "tensor-core");
    if (!wrong.empty() && !profile().tensor_path_tested) {
      return cannot_tell(wrong.front().message + "; but this kernel is not known to have run on a sound " +
                         gpu().name + ", so the fault may be gpuvet's");
    }
    for (const auto& found : wrong) fail(found);
  }

  void measure_range(const std::string& name, const std::vector<Reading>& samples, double scale,
                     const char* unit) {
    const auto values =
        each(those(samples, [](const Reading& one) { return one.result == 0; }), &Reading::value);
    if (values.empty()) return;
    const auto add = [&](const char* which, std::uint64_t value) {
      measure({.name = fmt::format("{}_{}", which, name),
               .value = scale * static_cast<double>(value),
               .unit = unit});
    };
    add("lowest", std::ranges::min(values));
    add("median", median_of(values));
    add("highest", std::ranges::max(values));
  }

 private:
  std::vector<Finding> wrong_sms(const TalliesBySm& tallies, const Device& device, const char* name) {
    const auto bad = those(tallies, [](const auto& entry) { return entry.second.wrong != 0; });
    measure({.name = "sms_tested", .value = static_cast<double>(tallies.size()), .unit = "count"});
    measure({.name = "sms_wrong", .value = static_cast<double>(bad.size()), .unit = "count", .max = 0});
    // MPS may keep a client to some of the SMs.
    if (tallies.empty() ||
        (std::cmp_less(tallies.size(), device.multiprocessors()) && !host().environment.shares_gpus))
      cannot_tell(
          fmt::format("only {} of {} SMs were given any work", tallies.size(), device.multiprocessors()));
    note(counted(tallies.size(), "SM") + " right");

    // What all SMs get wrong is no fault of one of them.
    if (bad.size() > 1 && bad.size() == tallies.size())
      return {
          finding("hardware.compute", fmt::format("every SM of {} got wrong {} results", gpu().label, name))
              .on(gpu())};
    return each(bad, [&](const auto& entry) {
      const auto& [id, tally] = entry;
      auto wrong =
          finding("hardware.compute",
                  fmt::format("on SM {} of {}, {} of {} threads got a wrong {} result; the seed was {}", id,
                              gpu().label, tally.wrong, tally.threads, name, situation().seed));
      wrong.subject.sm = id;
      return wrong.on(gpu());
    });
  }
};

// Bad memory could spoil the known answers.
const CheckSpec compute_spec{.stage = Stage::compute,
                             .scope = Scope::gpu,
                             .work = Work::on_gpus,
                             .modes = Modes::host,
                             .level = Level::standard,
                             .needs = {"memory"}};

GPUVET_CHECK_F(Compute, compute, integer, compute_spec) { test(kernels::Arithmetic::integer, "integer"); }
GPUVET_CHECK_F(Compute, compute, fp32, compute_spec) { test(kernels::Arithmetic::fp32, "FP32"); }
GPUVET_CHECK_F(Compute, compute, fp64, compute_spec) { test(kernels::Arithmetic::fp64, "FP64"); }

GPUVET_CHECK_F(Compute, compute, tensor, compute_spec) {
  const Device& device = open(gpu());
  working_on({"multiplying matrices", gpu()});
  judge_tensor_results(TensorLoad{device, seed()});
}

GPUVET_CHECK_F(Compute, compute, throughput,
               timed_on_each_gpu(Stage::speed, Timing::brief, {"compute", "health.clocks"})) {
  if (skips_shared_gpu()) return;
  const Device& device = open(gpu());
  working_on({"multiplying matrices", gpu()});
  const TensorLoad load{device, seed()};
  measure(speed("tensor_fp16", Stopwatch{device}.rate_of(load.work()), within(device)));
  judge_tensor_results(load);
}

// Cooling and power supplies fail only once every GPU has worked for a while, so the second half is what
// counts.
GPUVET_CHECK_F(Compute, compute, sustained,
               timed_on_each_gpu(Stage::endurance, Timing::sustained, {"compute", "health.clocks"})) {
  if (skips_shared_gpu()) return;
  const Device& device = open(gpu());
  working_on({"sustaining the load", gpu()});
  const TensorLoad load{device, seed()};
  const HealthProbe probe{gpu()};
  Stopwatch stopwatch{device};
  load.work().queue();
  device.synchronize();

  std::vector<Vitals> vitals;
  std::vector<double> rates;
  for (const auto end = deadline_in(situation().duration); rates.empty() || !has_passed(end);) {
    stopwatch.start(load.work());
    vitals.push_back(probe.vitals());
    device.synchronize();
    rates.push_back(load.work().amount / stopwatch.seconds_per_run());
  }

  const auto second_half = [](const auto& all) {
    return std::vector(all.begin() + (std::ssize(all) / 2), all.end());
  };
  measure(speed("tensor_fp16_sustained", median_of(second_half(rates)), within(device)));
  measure_range("sm_clock", each(vitals, &Vitals::megahertz), 1, "MHz");
  measure_range("power", each(vitals, &Vitals::milliwatts), 1e-3, "W");
  measure_range("temperature", each(vitals, &Vitals::celsius), 1, "C");
  judge_tensor_results(load);
  if (const auto throttled = diagnose_throttling(each(second_half(vitals), &Vitals::clock_reasons), gpu()))
    fail(*throttled);
  note(fmt::format("for {:g} s", situation().duration));
}

}  // namespace
}  // namespace gpuvet
