// Weekly reports of invented nodes.
#pragma once

#include <map>
#include <random>

#include "harness/base/calendar.hpp"
#include "harness/judge/verdict.hpp"
#include "harness/model/figures.hpp"

namespace gpuvet::test {

/// Eight healthy GPUs, GPU-NODE-POSITION, whose speeds scatter by 1%. Week 0 is 2026-01-05.
inline Report invented_run(int node, int week, std::mt19937& random) {
  Report report{.node = fmt::format("n{}", node),
                .simulated = "node",
                .started = utc_time(1'767'571'200 + (seconds_per_day * 7 * week)),
                .seed = 1};
  for (int position = 0; position < 8; ++position) {
    const auto label = fmt::format("gpu{}", position);
    report.gpus.push_back({.label = label,
                           .position = position,
                           .uuid = fmt::format("GPU-{}-{}", node, position),
                           .name = "H100 <b id=\"x\">",
                           .serial = fmt::format("1650{}0{}", node, position)});
    const double rate = 3000 * std::normal_distribution{1.0, 0.01}(random);
    report.checks.push_back({.name = "memory.bandwidth/" + label,
                             .status = Status::pass,
                             .measurements = {speed(figure_kinds().front().name, rate)}});
  }
  conclude(report, {});
  return report;
}

/// By the file's name. GPU-1-2 fails in n1, passes on its return in n4, and fails again. GPU-0-0 fails from
/// week 5 on. GPU-3-5 loses 1% a week.
inline std::map<std::string, Report> invented_history() {
  std::mt19937 random{7};  // NOLINT(bugprone-random-generator-seed): the same history each time.
  std::map<std::string, Report> reports;
  for (int run = 0; run < 12 * 6; ++run) {
    const int week = run / 6;
    const int node = run % 6;
    auto report = invented_run(node, week, random);
    const auto fail = [&](std::size_t position) {
      report.checks[position].status = Status::fail;
      report.checks[position].findings = {
          finding(codes::hardware_memory, "a word is wrong").on(report.gpus[position])};
    };
    if (node == 0 && week >= 5) fail(0);
    if (node == 1 && week == 3) fail(2);
    if (node == 1 && week > 3) report.gpus[2].uuid = "GPU-spare";
    if (node == 4 && week > 5)
      std::tie(report.gpus[6].uuid, report.gpus[6].serial) = std::pair{"GPU-1-2", "1650102"};
    if (node == 4 && week > 7) fail(6);
    if (node == 3) report.checks[5].measurements[0].value *= 1 - (0.01 * week);
    conclude(report, {});
    reports[fmt::format("runs/week{}/n{}/report.json", week, node)] = report;
  }
  return reports;
}

}  // namespace gpuvet::test
