// Several runs as one report.
#include "harness/judge/repeats.hpp"
#include <gtest/gtest.h>
#include <csignal>
#include "harness/judge/verdict.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/report.hpp"

namespace gpuvet::test {
namespace {

Report run_with(Status status, int gpu = 0) {
  Report run{.seconds = 2,
             .checks = {{.name = "a.steady", .status = Status::pass},
                        {.name = "a.fickle", .status = status, .reason = "why"}}};
  if (status == Status::fail)
    run.checks.back().findings = {
        finding(codes::hardware_memory, "why").on({.label = fmt::format("gpu{}", gpu)})};
  conclude(run, {});
  return run;
}

Report merged(const std::vector<Report>& reports) {
  RepeatedRuns runs;
  for (const auto& report : reports) runs.add(report);
  return runs.report();
}

TEST(Repeats, OneFailureFailsWhereverItComes) {
  for (std::size_t bad = 0; bad < 3; ++bad) {
    std::vector reports(3, run_with(Status::pass));
    reports[bad] = run_with(Status::fail);
    const auto all = merged(reports);
    EXPECT_EQ(all.verdict, Status::fail);
    EXPECT_EQ(all.findings.at(0).message, fmt::format("why (in 1 of 3 runs, first in run {})", bad + 1));
    EXPECT_EQ(all.seconds, 6);
  }
}

TEST(Repeats, EachPartThatEverFailedIsNamedOnce) {
  const auto all = merged({run_with(Status::fail, 0), run_with(Status::inconclusive),
                           run_with(Status::fail, 1), run_with(Status::fail, 0)});
  EXPECT_EQ(all.findings.size(), 2);
  EXPECT_EQ(all.checks.at(1).reason, "why (in 3 of 4 runs, first in run 1)");
}

TEST(Repeats, ALaterRunCannotClearAnInconclusiveOneOrHideALowerLayer) {
  EXPECT_EQ(merged({run_with(Status::inconclusive), run_with(Status::pass)}).verdict, Status::inconclusive);
  auto broken = run_with(Status::skip);
  broken.checks.push_back({.name = "driver.module", .status = Status::fail});
  EXPECT_EQ(merged({run_with(Status::pass), broken, run_with(Status::pass)}).verdict, Status::fail);
  auto stopped = run_with(Status::pass);
  stopped.interrupted_by = SIGINT;
  EXPECT_EQ(merged({run_with(Status::pass), stopped}).verdict, Status::inconclusive);
}

}  // namespace
}  // namespace gpuvet::test
