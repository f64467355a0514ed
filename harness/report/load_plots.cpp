#include "harness/report/load_plots.hpp"

#include <fmt/format.h>

#include <array>

#include "harness/base/ranges.hpp"
#include "harness/report/axis.hpp"
#include "harness/report/charts.hpp"

namespace gpuvet {
namespace {

struct LoadQuantity {
  const char* title;
  std::optional<double> LoadPoint::* value;
  /// The measurement that is drawn as a level line, if the check has it.
  const char* limit = "";
};

constexpr std::array load_quantities{LoadQuantity{"SM clock, in MHz", &LoadPoint::megahertz},
                                     LoadQuantity{"Power, in W", &LoadPoint::watts, "power_limit"},
                                     LoadQuantity{"Temperature, in °C", &LoadPoint::celsius}};

/// One quantity, on axes that all GPUs share so that they can be compared.
class LoadPlot {
 public:
  LoadPlot(const LoadQuantity& quantity, const std::vector<CheckResult>& checks) : quantity_{quantity} {
    double highest = 1;
    for (const auto& check : checks) {
      if (const auto* limit = limit_in(check)) highest = std::max(highest, limit->value);
      for (const auto& point : check.timeline) {
        highest = std::max(highest, (point.*quantity.value).value_or(0));
        seconds_.highest = std::max(seconds_.highest, point.seconds);
      }
    }
    values_.reach_above(highest, 2);
  }

  void draw(Element parent, const CheckResult& check) const {
    std::string points;
    for (const auto& point : check.timeline) {
      if (const auto value = point.*quantity_.value)
        points += fmt::format("{:.1f},{:.1f} ", seconds_.place_of(point.seconds), values_.place_of(*value));
    }
    if (points.empty()) return;
    const auto* limit = limit_in(check);
    const auto title = fmt::format("{}{}", quantity_.title, limit == nullptr ? "" : "; the limit is dotted");
    auto svg = parent.add("svg")
                   .set("viewBox", "0 0 320 140")
                   .set("role", "img")
                   .set("aria-label", check.name + ": " + title);
    svg.add("text", title).set("x", left).set("y", 12);
    for (int steps = 0; steps <= 2; ++steps) {
      const double value = steps * values_.highest / 2;
      add_grid_line(svg, {.left = left, .right = right, .y = values_.place_of(value), .label_gap = 6}, value);
      const double seconds = steps * seconds_.highest / 2;
      svg.add("text", fmt::format("{:.{}f} s", seconds, seconds_.highest < 10 ? 1 : 0))
          .set("x", seconds_.place_of(seconds))
          .set("y", bottom + 17)
          .set("text-anchor", "middle");
    }
    if (limit != nullptr) {
      const double y = values_.place_of(limit->value);
      svg.add("g")
          .set("class", "expected")
          .add("line")
          .set("x1", left)
          .set("x2", right)
          .set("y1", y)
          .set("y2", y);
    }
    svg.add("g").add("polyline").set("points", points);
  }

 private:
  [[nodiscard]] const Measurement* limit_in(const CheckResult& check) const {
    return find_by(check.measurements, quantity_.limit, &Measurement::name);
  }

  static constexpr double left = 42;
  static constexpr double right = 295;
  static constexpr double top = 24;
  static constexpr double bottom = 118;
  LoadQuantity quantity_;
  Axis seconds_{.highest = 1e-3, .first_place = left, .last_place = right};
  Axis values_{.first_place = bottom, .last_place = top};
};

}  // namespace

void add_load_plots(Element body, const Report& report) {
  const auto loaded =
      filtered(report.checks, [](const CheckResult& check) { return !check.timeline.empty(); });
  if (loaded.empty()) return;
  const auto plots =
      mapped(load_quantities, [&](const LoadQuantity& quantity) { return LoadPlot{quantity, loaded}; });
  auto section = body.add_section("load", "Under sustained load");
  for (const auto& check : loaded) {
    auto figure = section.add("figure");
    figure.add("figcaption", check.status, check.name);
    for (const auto& plot : plots) plot.draw(figure, check);
  }
}

}  // namespace gpuvet
