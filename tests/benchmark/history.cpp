// What `gpuvet history` costs for years of a large cluster's reports.
#include <fmt/format.h>
#include <unistd.h>

#include "harness/base/calendar.hpp"
#include "harness/base/pattern.hpp"
#include "tests/benchmark/support.hpp"

namespace gpuvet {
namespace {

/// 100 weekly copies of one standard run for each of 500 nodes, each node with GPUs and adapters of its own.
void write_years_of_reports(const std::string& sample, const fs::path& runs) {
  static const Pattern node_name{R"(\n  "node": "[^"]*)"};
  static const Pattern start{R"("started": "[^"]*)"};
  static const Pattern uuid{"GPU-[0-9a-f]{8}"};
  static const Pattern guid{R"("part_id": "[0-9a-f]{4}:)"};
  for (int node = 0; node < 500; ++node) {
    auto text = sample;
    RE2::Replace(&text, node_name.regex(), fmt::format("\n  \"node\": \"n{}", node));
    RE2::GlobalReplace(&text, uuid.regex(), fmt::format("GPU-{:08x}", node));
    RE2::GlobalReplace(&text, guid.regex(), fmt::format(R"("part_id": "{:04x}:)", node));
    for (int week = 0; week < 100; ++week) {
      RE2::Replace(&text, start.regex(),
                   R"("started": ")" + utc_time(1'700'000'000 + (seconds_per_day * 7 * week)));
      const auto folder = runs / std::to_string(week) / std::to_string(node);
      fs::create_directories(folder);
      replace_file(folder / "report.json", text);
    }
  }
}

void history_of_50000_reports(benchmark::State& state) {
  const ScratchFolder folder{"gpuvet-benchmark"};
  run_to_end({.words = {GPUVET_PROGRAM, "run", "--simulate", "dgx-a100", "--out", folder.path() / "sample"}},
             deadline_in(600));
  const auto sample = read_file(folder.path() / "sample/report.json").value_or("");
  write_years_of_reports(sample, folder.path() / "runs");
  sync();
  for ([[maybe_unused]] const auto iteration : state) {
    const auto began = Clock::now();
    Child reader{
        {.words = {GPUVET_PROGRAM, "history", folder.path() / "runs", "--out", folder.path() / "out"}}};
    state.counters["peak_MiB"] = await_peak_mebibytes(reader);
    state.SetIterationTime(seconds_since(began));
    if (!reader.exit_status()->is_success() || !contains(reader.output(), "50000 runs of 500 nodes"))
      fail_benchmark(state, reader.output());
  }
  state.counters["report_KiB"] = static_cast<double>(sample.size()) / 1024;
}

BENCHMARK(history_of_50000_reports)->UseManualTime()->Unit(benchmark::kSecond)->Iterations(1);

}  // namespace
}  // namespace gpuvet
