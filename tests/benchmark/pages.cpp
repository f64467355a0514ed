// How long a large fleet's page takes to open.
#include <fmt/format.h>

#include "harness/model/catalogue.hpp"
#include "harness/report/files.hpp"
#include "tests/benchmark/support.hpp"

namespace gpuvet {
namespace {

/// One node in ten has failed, for one of five causes.
Fleet invented_fleet(int nodes) {
  constexpr std::array causes{"peer.corruption", "hardware.nvlink", "driver.not-loaded", "nccl.timeout",
                              "driver.too-old"};
  Fleet fleet{.verdict = Status::fail};
  for (int number = 0; number < nodes; ++number) {
    auto& node = fleet.nodes.emplace_back(NodeResult{.node = fmt::format("gpu{:04}", number),
                                                     .verdict = Status::pass,
                                                     .simulated = true,
                                                     .gpu_model = "NVIDIA H100 80GB HBM3",
                                                     .driver = "580.65.06",
                                                     .gpu_count = 8});
    if (number % 10 != 0) continue;
    node.verdict = Status::fail;
    node.findings = {
        finding(finding_type(causes.at(static_cast<std::size_t>(number / 10) % causes.size())), "invented")};
  }
  return fleet;
}

/// From the browser's own clock: from the start of navigation until the loaded page is laid out.
void open_fleet_page(benchmark::State& state) {
  const ScratchFolder folder{"gpuvet-benchmark"};
  const auto page = folder.path() / html_file_name;
  replace_file(
      page,
      render_html(invented_fleet(static_cast<int>(state.range(0))), folder.path()) +
          R"(<script>onload = () => console.log(document.body.offsetHeight, `\nms=${performance.now()}\n`)</script>)");
  for ([[maybe_unused]] const auto iteration : state) {
    const auto began = Clock::now();
    const auto shown = run_to_end(
        {.words = {GPUVET_BROWSE, "--window-size=1280,900", "--screenshot=" + page.string() + ".png", page},
         .environment = {{"PATH", variable("PATH").value_or("")}}},
        deadline_in(120));
    const auto milliseconds = parse_decimal(value_after(shown.output, "ms=").value_or(""));
    if (!milliseconds) return fail_benchmark(state, shown.output);
    state.SetIterationTime(*milliseconds / 1000);
    state.counters["whole_browser_s"] = seconds_since(began);
  }
}

BENCHMARK(open_fleet_page)
    ->Arg(1000)
    ->UseManualTime()
    ->Unit(benchmark::kSecond)
    ->Iterations(1)
    ->Repetitions(5);

}  // namespace
}  // namespace gpuvet
