// What the harness itself costs: a whole run on a simulated node, with real Apptainer. This measures no GPU.
#include <benchmark/benchmark.h>

#include "harness/process/child.hpp"
#include "harness/process/proc.hpp"
#include "harness/support/text.hpp"

namespace gpuvet {
namespace {

bool any_run_failed = false;

double peak_mebibytes(pid_t pid) {
  const auto peak = value_after(read_file(proc_folder(pid) / "status").value_or(""), "VmHWM:").value_or("");
  return parse_integer<int>(split(peak, ' ').front()).value_or(0) / 1024.0;
}

void run_in_three_modes(benchmark::State& state, const char* level) {
  double peak = 0;
  for ([[maybe_unused]] const auto iteration : state) {
    const ScratchFolder out{"gpuvet-benchmark"};
    Child run{{.words = {GPUVET_PROGRAM, "run", "--simulate", "dgx-a100", "--gpu-flag", "both", "--level",
                         level, "--out", out.path()}}};
    while (!run.exit_status()) {
      peak = std::max(peak, peak_mebibytes(run.pid()));
      Child::wait_for_news({&run});
    }
    if (run.exit_status()->is_success()) continue;
    any_run_failed = true;
    state.SkipWithError(run.output());
    break;
  }
  state.counters["supervisor_peak_MiB"] = peak;
}

BENCHMARK_CAPTURE(run_in_three_modes, quick, "quick")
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
  return gpuvet::any_run_failed ? 1 : 0;
}
