#include "harness/judge/drift.hpp"

#include <cmath>
#include <map>

#include "harness/base/calendar.hpp"
#include "harness/base/ranges.hpp"
#include "harness/model/thresholds.hpp"

namespace gpuvet {
namespace {

/// A straight line through the points, by least squares. Slope and scatter are shares of the mean.
struct Fit {
  Trend* trend = nullptr;
  double slope_per_week = 0;
  double scatter = 0;
  double weeks = 0;
  /// The sum of the squared distances of the points' times from their mean.
  double spread = 0;
};

std::optional<Fit> fit_of(Trend& trend) {
  const auto& points = trend.points;
  const auto week_of = [&](const Trend::Point& point) {
    return static_cast<double>(point.time - points.front().time) / (7 * seconds_per_day);
  };
  if (points.size() < fewest_runs_for_drift || week_of(points.back()) < fewest_weeks_for_drift)
    return std::nullopt;
  const auto mean_of = [&](const auto& value_of) {
    double sum = 0;
    for (const auto& point : points) sum += value_of(point);
    return sum / static_cast<double>(points.size());
  };
  const double mean_week = mean_of(week_of);
  const double mean_value =
      mean_of([](const Trend::Point& point) { return static_cast<double>(point.value); });
  const auto time = [&](const Trend::Point& point) { return week_of(point) - mean_week; };
  const auto share = [&](const Trend::Point& point) { return (point.value / mean_value) - 1; };
  const double variance = mean_of([&](const auto& point) { return time(point) * time(point); });
  const double slope = mean_of([&](const auto& point) { return time(point) * share(point); }) / variance;
  const double mean_square =
      mean_of([&](const auto& point) { return std::pow(share(point) - (slope * time(point)), 2); });
  const auto count = static_cast<double>(points.size());
  return Fit{&trend, slope, std::sqrt(mean_square * count / (count - 2)), week_of(points.back()),
             variance * count};
}

/// A straight line takes a sudden loss for scatter. Gives the share that the last few runs have all lost.
std::optional<double> step_in(const Trend& trend) {
  if (trend.points.size() < fewest_runs_for_drift + runs_after_step) return std::nullopt;
  const auto values =
      mapped(trend.points, [](const Trend::Point& point) { return static_cast<double>(point.value); });
  // The step may lie anywhere, so the earliest runs are the reference.
  const auto count = std::max(fewest_runs_for_drift, values.size() / 4);
  const std::vector earliest(values.begin(), values.begin() + static_cast<std::ptrdiff_t>(count));
  const double usual = median_of(earliest);
  const double scatter = median_of(mapped(earliest, [&](double value) { return std::abs(value - usual); }));
  const double best_of_last = *std::max_element(values.end() - runs_after_step, values.end());
  if (usual - best_of_last < std::max(least_loss_for_step * usual, 8 * scatter)) return std::nullopt;
  return 1 - (best_of_last / usual);
}

}  // namespace

void judge_drift(std::vector<PartHistory>& parts) {
  std::map<const TrendFigure*, std::vector<Fit>> by_figure;
  double fits = 0;
  for (auto& past : parts) {
    for (auto& trend : past.trends) {
      const auto fit = fit_of(trend);
      if (fit) by_figure[trend.figure.get()].push_back(*fit);
      fits += fit ? 1 : 0;
    }
  }
  const double least_standard_errors = std::sqrt(2 * std::log(fits / chance_of_false_drift));
  for (const auto& [figure, alike] : by_figure) {
    // A few points can lie on a line by chance, so none counts as steadier than is usual for its figure.
    const double usual_scatter = median_of(mapped(alike, &Fit::scatter));
    for (const auto& fit : alike) {
      const double standard_error = std::max(fit.scatter, usual_scatter) / std::sqrt(fit.spread);
      fit.trend->percent_per_week = 100 * fit.slope_per_week;
      fit.trend->is_declining = -fit.slope_per_week * fit.weeks >= least_loss_for_drift &&
                                -fit.slope_per_week > least_standard_errors * standard_error;
    }
  }
  for (auto& past : parts) {
    for (auto& trend : past.trends) {
      const auto step = trend.is_declining ? std::nullopt : step_in(trend);
      if (step) trend.percent_of_step = -100 * *step;
      trend.is_declining = trend.is_declining || step;
    }
  }
}

}  // namespace gpuvet
