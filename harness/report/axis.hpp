// A linear axis of a chart.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace gpuvet {

/// It maps the values from `lowest` to `highest` onto the places from `first_place` to `last_place`.
struct Axis {
  double lowest = 0;
  double highest = 1;
  double first_place = 0;
  double last_place = 1;

  /// From zero to just above `value`, so that it divides into `steps` round steps.
  void reach_above(double value, int steps) {
    const double decade = std::pow(10, std::floor(std::log10(value / steps)));
    lowest = 0;
    highest = steps * (std::ceil(1.02 * value / steps / decade) * decade);
  }

  [[nodiscard]] double span() const { return std::max(highest - lowest, 1e-9); }

  [[nodiscard]] double place_of(double value) const {
    return first_place + ((last_place - first_place) * (value - lowest) / span());
  }

  /// Two to six round values, at least `least_step` apart.
  [[nodiscard]] std::vector<double> ticks(double least_step = 0) const {
    const double decade = std::pow(10, std::floor(std::log10(span() / 5)));
    double step = 10 * decade;
    for (const double factor : {5.0, 2.0, 1.0}) {
      if (5 * factor * decade >= span()) step = factor * decade;
    }
    step = std::max(step, least_step);
    std::vector<double> values;
    for (int count = 0; count < 6; ++count) {
      const double value = (std::ceil(lowest / step) + count) * step;
      if (value >= 0 && value <= highest) values.push_back(std::abs(value));
    }
    return values;
  }
};

}  // namespace gpuvet
