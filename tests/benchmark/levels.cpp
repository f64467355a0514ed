// What the harness itself costs: a whole run on a simulated node, with real Apptainer. This measures no GPU.
#include <benchmark/benchmark.h>

#include "harness/base/process/child.hpp"
#include "harness/base/ranges.hpp"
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

double seconds_on_host(benchmark::State& state, const char* level, int cuda_start_ms, int nccl_start_ms) {
  const ScratchFolder folder{"gpuvet-benchmark"};
  const auto node = folder.path() / "node.json";
  replace_file(
      node,
      Message{{"preset", "dgx-a100"}, {"cuda_start_ms", cuda_start_ms}, {"nccl_start_ms", nccl_start_ms}}
          .dump());
  const auto began = Clock::now();
  Child run{{.words = {GPUVET_PROGRAM, "run", "--simulate", node, "--level", level}}};
  while (!run.exit_status()) Child::wait_for_news({&run});
  if (!run.exit_status()->is_success()) fail_benchmark(state, run.output());
  return seconds_since(began);
}

/// How many start-ups wait for one another: the time that a delay in each adds to a run, over that delay.
void count_start_ups(benchmark::State& state, const char* level) {
  constexpr int delay_ms = 8000;
  for ([[maybe_unused]] const auto iteration : state) {
    const double plain = seconds_on_host(state, level, 0, 0);
    state.counters["cuda_start_ups"] = (seconds_on_host(state, level, delay_ms, 0) - plain) * 1000 / delay_ms;
    state.counters["with_nccl"] = (seconds_on_host(state, level, 0, delay_ms) - plain) * 1000 / delay_ms;
  }
}

/// The report's own time, which leaves out the making of the simulated node.
double seconds_of_quick(benchmark::State& state, const char* network) {
  const ScratchFolder folder{"gpuvet-benchmark"};
  const auto node = folder.path() / "node.json";
  replace_file(node, Message{{"preset", "dgx-a100"}, {"network", network}}.dump());
  const auto run = run_to_end(
      {.words = {GPUVET_PROGRAM, "run", "--simulate", node, "--level", "quick", "--out", folder.path()}},
      deadline_in(120));
  if (!run.is_success()) fail_benchmark(state, run.output);
  return Message::parse(read_file(folder.path() / "report.json").value_or("{}")).value("seconds", 0.0);
}

/// What the passive checks of nine adapters and their switches add to `quick`. The two nodes take turns.
void passive_network_checks(benchmark::State& state) {
  for ([[maybe_unused]] const auto iteration : state) {
    std::vector<double> added;
    std::vector<double> ratios;
    for (int round = 0; round < 15; ++round) {
      const double without = seconds_of_quick(state, "none");
      added.push_back(seconds_of_quick(state, "infiniband") - without);
      ratios.push_back(1 + (added.back() / without));
    }
    state.counters["added_seconds"] = median_of(added);
    state.counters["ratio"] = median_of(ratios);
  }
}

BENCHMARK(passive_network_checks)->UseRealTime()->Unit(benchmark::kSecond)->Iterations(1);
BENCHMARK_CAPTURE(count_start_ups, quick, "quick")->UseRealTime()->Unit(benchmark::kSecond)->Iterations(1);
BENCHMARK_CAPTURE(count_start_ups, standard, "standard")
    ->UseRealTime()
    ->Unit(benchmark::kSecond)
    ->Iterations(1);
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
