// Does every SM get the exact answer, which the host has worked out by itself, and how fast?
#include "harness/experiments/cublas_product.hpp"
#include "harness/experiments/exact_work.hpp"
#include "harness/experiments/load.hpp"
#include "harness/judge/arithmetic.hpp"
#include "harness/judge/floors.hpp"
#include "harness/judge/load.hpp"
#include "harness/model/figures.hpp"
#include "harness/model/load.hpp"
#include "harness/run/check.hpp"
#include "suites/needs.hpp"
#include "suites/timing.hpp"

namespace gpuvet {
namespace {

class Compute : public Check {
 protected:
  void test(kernels::Arithmetic kind, const char* name) {
    const Device& device = open(gpu());
    // Larger GPUs are faster too, so their memory sets the amount of work.
    const auto steps = std::clamp<std::uint64_t>(gpu().memory_bytes >> 22U, 16, 32768);
    working_on({fmt::format("doing {} arithmetic", name), gpu()});
    const SmAnswers answers{name, compute_on_every_sm(device, kind, seed(), steps), device.multiprocessors(),
                            settings().seed};
    EXPECT_THAT(record(judge_sms(gpu(), answers)), HasNoError());
    note(fmt::format("{} multiply-adds a thread", steps));
  }

  [[nodiscard]] SmAnswers answers_of(const TensorLoad& load) const {
    return {"tensor-core", load.tallies(), load.work().device->multiprocessors(), settings().seed,
            profile().tensor_path_tested};
  }

  Measurement rate_of(const char* name, const LoadRounds& rounds) {
    return speed(name, median_of(rounds.rates), conditions_within(gpu(), open(gpu())));
  }

  void record_tensor_rate(const char* name, const LoadRounds& rounds) {
    record(rate_with_clock(with_tensor_floor(rate_of(name, rounds), open(gpu()).specification()), rounds));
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
};

// Bad memory could spoil the known answers.
const CheckSpec compute_spec{.on = each_gpu,
                             .work = Work::on_gpus,
                             .modes = Modes::host,
                             .level = Level::standard,
                             .needs = memory_tests};

GPUVET_CHECK_F(Compute, compute, integer, compute_spec) { test(kernels::Arithmetic::integer, "integer"); }
GPUVET_CHECK_F(Compute, compute, fp32, compute_spec) { test(kernels::Arithmetic::fp32, "FP32"); }
GPUVET_CHECK_F(Compute, compute, fp64, compute_spec) { test(kernels::Arithmetic::fp64, "FP64"); }

GPUVET_CHECK_F(Compute, compute, tensor, compute_spec) {
  const Device& device = open(gpu());
  working_on({"multiplying matrices", gpu()});
  EXPECT_THAT(record(judge_sms(gpu(), answers_of(TensorLoad{device, seed()}))), HasNoError());
}

GPUVET_CHECK_F(Compute, compute, throughput,
               timed_on_each_gpu(Timing::brief, arithmetic_tests_and({"compute.tensor", "health.clocks"}))) {
  const TensorLoad load{open(gpu()), seed()};
  working_on({"multiplying matrices", gpu()});
  const auto rounds = run_under_load(gpu(), load.work(), 0);
  record_tensor_rate("tensor_fp16", rounds);
  record(time_at_power_cap(rounds));
  EXPECT_THAT(record(judge_sms(gpu(), answers_of(load))), HasNoError());
}

// Our own kernel names a wrong SM, so it runs first, and once more on the hot GPU.
GPUVET_CHECK_F(Compute, compute, sustained,
               timed_on_each_gpu(Timing::sustained, {"compute.throughput"}, {"memory"})) {
  const TensorLoad load{open(gpu()), seed()};
  working_on({"starting cuBLAS", gpu()});
  std::optional<CublasProduct> product;
  try_cublas(product);

  working_on({"sustaining the load", gpu()});
  const double seconds = settings().duration;
  const double own_seconds = product ? seconds / 4 : seconds;
  auto rounds = run_under_load(gpu(), load.work(), own_seconds);
  record_tensor_rate("tensor_fp16_sustained", rounds.second_half());
  if (product) {
    rounds = run_under_load(gpu(), product->checked_work(), seconds - own_seconds);
    // No floor: the specification does not tell what a library can reach under the power cap.
    record(rate_with_clock(rate_of("cublas_fp16_sustained", rounds.second_half()), rounds.second_half()));
    EXPECT_THAT(record(judge_cublas_products(gpu(), product->result(), settings().seed)), HasNoError());
    note("with " + product->library_path());
  }
  load.work().queue();
  EXPECT_THAT(record(judge_sms(gpu(), answers_of(load))), HasNoError());
  EXPECT_THAT(record(judge_sustained_load(gpu(), rounds)), HasNoError());
  note(fmt::format("for {:g} s", seconds));
}

}  // namespace
}  // namespace gpuvet
