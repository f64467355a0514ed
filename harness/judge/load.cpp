#include "harness/judge/load.hpp"
#include <algorithm>
#include "harness/judge/health.hpp"
#include "harness/model/figures.hpp"

namespace gpuvet {
namespace {

template <typename Projection>
std::vector<std::uint64_t> known_readings(const LoadRounds& rounds, Projection reading) {
  return mapped(filtered(mapped(rounds.samples, reading), &Reading::is_known), &Reading::value);
}

void measure_range(Judgement& verdict, const std::string& name, const std::vector<std::uint64_t>& values,
                   double scale, const char* unit) {
  if (values.empty()) return;
  const auto add = [&](const char* which, std::uint64_t value) {
    verdict.measure({.name = fmt::format("{}_{}", which, name),
                     .value = scale * static_cast<double>(value),
                     .unit = unit});
  };
  add("lowest", std::ranges::min(values));
  add("median", median_of(values));
  add("highest", std::ranges::max(values));
}

}  // namespace

Judgement rate_with_clock(const Measurement& rate, const LoadRounds& rounds) {
  Judgement verdict;
  verdict.measure(rate);
  const auto clocks = known_readings(rounds, &LoadSample::megahertz);
  if (clocks.empty()) return verdict;
  return verdict.measure(
      {.name = clock_of_figure(rate.name), .value = static_cast<double>(median_of(clocks)), .unit = "MHz"});
}

Judgement time_at_power_cap(const LoadRounds& rounds) {
  Judgement verdict;
  const auto reasons = known_readings(rounds, [](const LoadSample& one) { return one.health.clock_reasons; });
  const auto capped =
      filtered(reasons, [](std::uint64_t bits) { return (bits & clock_reason::power_cap) != 0; });
  if (2 * capped.size() <= reasons.size()) return verdict;
  return verdict.measure(
      {.name = at_power_cap_measurement,
       .value = 100.0 * static_cast<double>(capped.size()) / static_cast<double>(reasons.size()),
       .unit = "%"});
}

Judgement judge_sustained_load(const Gpu& gpu, const LoadRounds& rounds) {
  Judgement verdict;
  measure_range(verdict, "sm_clock", known_readings(rounds, &LoadSample::megahertz), 1, "MHz");
  measure_range(verdict, "power", known_readings(rounds, &LoadSample::milliwatts), 1e-3, "W");
  measure_range(verdict, "temperature",
                known_readings(rounds, [](const LoadSample& one) { return one.health.celsius; }), 1, "C");
  const auto late = rounds.second_half();
  return verdict.add(time_at_power_cap(late))
      .add_unless_skipped(judge_clocks(gpu, mapped(late.samples, &LoadSample::health)));
}

}  // namespace gpuvet
