// What the harness itself costs: a whole run on a simulated node, with real Apptainer. This measures no GPU.
#include <benchmark/benchmark.h>

#include "harness/process/child.hpp"
#include "tests/benchmark/support.hpp"

namespace gpuvet {
namespace {

void run_in_three_modes(benchmark::State& state, const char* level) {
  double peak = 0;
  for ([[maybe_unused]] const auto iteration : state) {
    const ScratchFolder out{"gpuvet-benchmark"};
    Child run{{.words = {GPUVET_PROGRAM, "run", "--simulate", "dgx-a100", "--gpu-flag", "both", "--level",
                         level, "--out", out.path()}}};
    peak = std::max(peak, await_peak_mebibytes(run));
    if (run.exit_status()->is_success()) continue;
    fail_benchmark(state, run.output());
    break;
  }
  state.counters["supervisor_peak_MiB"] = peak;
}

BENCHMARK_CAPTURE(run_in_three_modes, quick, "quick")
    ->UseRealTime()
    ->Unit(benchmark::kSecond)
    ->Iterations(1)
    ->Repetitions(3);
BENCHMARK_CAPTURE(run_in_three_modes, standard, "standard")
    ->UseRealTime()
    ->Unit(benchmark::kSecond)
    ->Iterations(1)
    ->Repetitions(3);

}  // namespace
}  // namespace gpuvet

int main(int count, char** words) {
  benchmark::Initialize(&count, words);
  if (benchmark::ReportUnrecognizedArguments(count, words)) return 2;
  benchmark::RunSpecifiedBenchmarks();
  return gpuvet::any_benchmark_failed ? 1 : 0;
}
