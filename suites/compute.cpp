// Does every SM get the exact answer, which the host has worked out by itself, and how fast?
#include <fmt/format.h>

#include "harness/base/ranges.hpp"
#include "harness/experiments/cublas_product.hpp"
#include "harness/experiments/exact_work.hpp"
#include "harness/judge/arithmetic.hpp"
#include "harness/judge/floors.hpp"
#include "harness/judge/health.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/figures.hpp"
#include "harness/observe/health_view.hpp"
#include "harness/run/check.hpp"
#include "suites/timing.hpp"

namespace gpuvet {
namespace {

/// Work that was timed again and again, with one sample of the GPU during each round.
struct Rounds {
  std::vector<double> rates;
  std::vector<LoadSample> samples;

  [[nodiscard]] Rounds second_half() const {
    return {{rates.begin() + (std::ssize(rates) / 2), rates.end()},
            {samples.begin() + (std::ssize(samples) / 2), samples.end()}};
  }
  template <typename Projection>
  [[nodiscard]] std::vector<std::uint64_t> known(Projection reading) const {
    return each(those(each(samples, reading), &Reading::is_known), &Reading::value);
  }
};

class Compute : public TimedCheck {
 protected:
  void test(kernels::Arithmetic kind, const char* name) {
    const Device& device = open(gpu());
    // Larger GPUs are faster too, so their memory sets the amount of work.
    const auto steps = std::clamp<std::uint64_t>(gpu().memory_bytes >> 22U, 16, 32768);
    working_on({fmt::format("doing {} arithmetic", name), gpu()});
    adopt(judge_sms(gpu(), {name, compute_on_every_sm(device, kind, seed(), steps), device.multiprocessors(),
                            situation().seed}));
    note(fmt::format("{} multiply-adds a thread", steps));
  }

  void judge_tensor_results(const TensorLoad& load) {
    adopt(judge_sms(gpu(), {"tensor-core", load.tallies(), load.work().device->multiprocessors(),
                            situation().seed, profile().tensor_path_tested}));
  }

  /// At least one round.
  Rounds keep_up(const Workload& work, double seconds) {
    const HealthProbe probe{gpu()};
    Stopwatch stopwatch{*work.device};
    work.queue();
    work.device->synchronize();
    Rounds rounds;
    for (const auto end = deadline_in(seconds); rounds.rates.empty() || !has_passed(end);) {
      stopwatch.start(work);
      rounds.samples.push_back(probe.sample());
      work.device->synchronize();
      rounds.rates.push_back(work.amount / stopwatch.seconds_per_run());
    }
    return rounds;
  }

  /// With the clock, so that the judge can tell a GPU that the power cap holds back from a slow one.
  void measure_rate(const std::string& name, const Rounds& rounds) {
    const Device& device = open(gpu());
    const auto rate = speed(name, median_of(rounds.rates), within(device));
    // The specification does not tell what a library can reach under the power cap.
    measure(name.starts_with("cublas") ? rate : with_tensor_floor(rate, device.specification()));
    if (const auto clocks = rounds.known(&LoadSample::megahertz); !clocks.empty())
      measure(
          {.name = clock_of_figure(name), .value = static_cast<double>(median_of(clocks)), .unit = "MHz"});
  }

  void measure_time_at_power_cap(const Rounds& rounds) {
    const auto reasons = rounds.known([](const LoadSample& one) { return one.health.clock_reasons; });
    const auto capped =
        those(reasons, [](std::uint64_t bits) { return (bits & clock_reason::power_cap) != 0; });
    if (2 * capped.size() <= reasons.size()) return;
    measure({.name = at_power_cap_measurement,
             .value = 100.0 * static_cast<double>(capped.size()) / static_cast<double>(reasons.size()),
             .unit = "%"});
  }

  void measure_range(const std::string& name, const std::vector<std::uint64_t>& values, double scale,
                     const char* unit) {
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

  /// Leaves `product` empty, and says why, unless cuBLAS starts and gets its first product right.
  void try_cublas(std::optional<CublasProduct>& product) {
    try {
      product.emplace(open(gpu()), seed()).checked_work().queue();
      const auto first = product->result();
      if (first.mismatched == 0 || profile().tensor_path_tested) return;
      // On a model that we have never met, the library may round what we take to be exact.
      cannot_tell(fmt::format("the first product by {} on {} had {}", product->library_path(), gpu().label,
                              first.describe("word")));
    } catch (const LibraryError& error) {
      note(fmt::format("with gpuvet's own kernel alone, which draws less power than cuBLAS ({})",
                       error.what()));
    }
    product.reset();
  }

  Rounds sustain_cublas(CublasProduct& product, double seconds) {
    auto rounds = keep_up(product.checked_work(), seconds);
    measure_rate("cublas_fp16_sustained", rounds.second_half());
    if (const auto result = product.result(); result.mismatched != 0) {
      fail(finding("hardware.compute", fmt::format("cuBLAS's products on {} had {}; the seed was {}",
                                                   gpu().label, result.describe("word"), situation().seed))
               .on(gpu()));
    }
    note("with " + product.library_path());
    return rounds;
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
  const TensorLoad load{open(gpu()), seed()};
  working_on({"multiplying matrices", gpu()});
  const auto rounds = keep_up(load.work(), 0);
  measure_rate("tensor_fp16", rounds);
  measure_time_at_power_cap(rounds);
  judge_tensor_results(load);
}

// Cooling and power supplies fail only once every GPU has worked for a while, so the second half of a load is
// what counts. Our kernel names a wrong SM, so it runs first, and once more on the hot GPU.
GPUVET_CHECK_F(Compute, compute, sustained,
               timed_on_each_gpu(Stage::endurance, Timing::sustained, {"compute", "health.clocks"})) {
  const TensorLoad load{open(gpu()), seed()};
  working_on({"starting cuBLAS", gpu()});
  std::optional<CublasProduct> product;
  try_cublas(product);

  working_on({"sustaining the load", gpu()});
  const double seconds = situation().duration;
  const double own_seconds = product ? seconds / 4 : seconds;
  auto rounds = keep_up(load.work(), own_seconds);
  measure_rate("tensor_fp16_sustained", rounds.second_half());
  if (product) rounds = sustain_cublas(*product, seconds - own_seconds);
  load.work().queue();
  judge_tensor_results(load);

  measure_range("sm_clock", rounds.known(&LoadSample::megahertz), 1, "MHz");
  measure_range("power", rounds.known(&LoadSample::milliwatts), 1e-3, "W");
  measure_range("temperature", rounds.known([](const LoadSample& one) { return one.health.celsius; }), 1,
                "C");
  measure_time_at_power_cap(rounds.second_half());
  if (const auto clocks = judge_clocks(gpu(), each(rounds.second_half().samples, &LoadSample::health));
      clocks.result().status != Status::skip)
    adopt(clocks);
  note(fmt::format("for {:g} s", seconds));
}

}  // namespace
}  // namespace gpuvet
