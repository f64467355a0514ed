#include "harness/report/charts.hpp"

#include <fmt/format.h>

#include <cmath>
#include <set>

#include "harness/model/check_name.hpp"
#include "harness/model/figures.hpp"
#include "harness/report/axis.hpp"
#include "harness/report/grouping.hpp"

namespace gpuvet {
namespace {

const CheckResult* check_in(const Report& report, const std::string& name, Mode mode) {
  return find_by(report.checks, true,
                 [&](const CheckResult& check) { return check.mode == mode && check.name == name; });
}

void add_pair(Element row, const Report& report, const std::string& pair, Mode mode, double fastest) {
  const auto* integrity = check_in(report, name_on_part(check_names::peer_integrity, pair), mode);
  const auto* timed = check_in(report, name_on_part(check_names::peer_bandwidth, pair), mode);
  // Wrong bytes outrank any speed.
  const auto* shown =
      timed == nullptr || (integrity != nullptr && is_problem(integrity->status)) ? integrity : timed;
  if (shown == nullptr) {
    row.add("td");
    return;
  }
  const auto* rate = find_by(shown->measurements, "peer_copy", &Measurement::name);
  auto cell = row.add("td", shown->status, rate == nullptr ? "" : describe_rate(rate->value, ""));
  cell.set("title", fmt::format("{} {}: {}", shown->status, shown->name, shown->reason));
  // Cubed, so that a loss of 15% is plain to see.
  if (rate != nullptr && fastest > 0)
    cell.set("style", fmt::format("--share:{:.2f}", std::pow(rate->value / fastest, 3)));
}

struct Curve {
  /// A mode, or "expected".
  std::string name;
  std::map<std::uint64_t, double> rate_by_size;
};

std::vector<Curve> curves_of(const Report& report, const std::string& figure) {
  std::vector<Curve> curves;
  Curve expected{"expected"};
  for (const auto& check : report.checks) {
    if (check.name != check_names::nccl_bandwidth) continue;
    Curve seen{fmt::to_string(check.mode)};
    for (const auto& one : check.measurements) {
      if (one.name != figure || one.conditions.bytes == 0) continue;
      seen.rate_by_size[one.conditions.bytes] = one.value;
      if (one.expected && one.judged_by != "host" && one.judged_by != "hardware")
        expected.rate_by_size[one.conditions.bytes] = *one.expected;
    }
    if (!seen.rate_by_size.empty()) curves.push_back(seen);
  }
  if (!expected.rate_by_size.empty()) curves.push_back(expected);
  return curves;
}

/// Rates from zero up, by message sizes in powers of two.
class Plot {
 public:
  explicit Plot(const std::vector<Curve>& curves) : curves_{curves} {
    double highest = 1e-3;
    for (const auto& curve : curves) {
      for (const auto& [size, rate] : curve.rate_by_size) {
        sizes_.insert(size);
        highest = std::max(highest, rate);
      }
    }
    rates_.reach_above(highest, 4);
    octaves_.highest = std::max(1.0, octave_of(*sizes_.rbegin()));
  }

  void draw(Element parent, const std::string& title) const {
    auto svg = parent.add("svg").set("viewBox", "0 0 480 230").set("role", "img").set("aria-label", title);
    for (int steps = 0; steps <= 4; ++steps) {
      const double rate = steps * rates_.highest / 4;
      add_grid_line(svg, {.left = left, .right = right, .y = rates_.place_of(rate), .label_gap = 10}, rate);
    }
    // Seven labels fit side by side.
    const auto stride = (sizes_.size() + 6) / 7;
    for (auto to_come = sizes_.size(); const auto size : sizes_) {
      if (--to_come % stride != 0) continue;
      svg.add("text", describe_size(size))
          .set("x", x_of(size))
          .set("y", bottom + 18)
          .set("text-anchor", "middle");
    }
    for (double key = left; const auto& curve : curves_) {
      auto group = svg.add("g").set("class", curve.name);
      group.add("line").set("x1", key).set("x2", key + 30).set("y1", 220).set("y2", 220);
      group.add("circle").set("cx", key + 15).set("cy", 220).set("r", 2);
      group.add("text", curve.name).set("x", key + 35).set("y", 224);
      key += 100;
      draw(group, curve);
    }
  }

 private:
  void draw(Element group, const Curve& curve) const {
    std::string points;
    for (const auto& [size, rate] : curve.rate_by_size) {
      points += fmt::format("{:.1f},{:.1f} ", x_of(size), rates_.place_of(rate));
      group.add("circle")
          .set("cx", x_of(size))
          .set("cy", rates_.place_of(rate))
          .set("r", 2)
          .add("title",
               fmt::format("{}, {}: {}", curve.name, describe_size(size), describe_rate(rate, "GB/s")));
    }
    group.add("polyline").set("points", points);
  }

  [[nodiscard]] double octave_of(std::uint64_t size) const {
    return std::log2(static_cast<double>(size) / static_cast<double>(*sizes_.begin()));
  }
  [[nodiscard]] double x_of(std::uint64_t size) const { return octaves_.place_of(octave_of(size)); }

  static constexpr double left = 45;
  static constexpr double right = 450;
  static constexpr double top = 10;
  static constexpr double bottom = 185;
  const std::vector<Curve>& curves_;
  std::set<std::uint64_t> sizes_;
  Axis octaves_{.first_place = left, .last_place = right};
  Axis rates_{.first_place = bottom, .last_place = top};
};

/// The last of the things that an experiment waits for.
std::optional<Measurement> longest_wait(const CheckResult& check) {
  const auto waits =
      filtered(check.measurements, [](const Measurement& one) { return one.unit == "s" && one.max; });
  if (waits.empty() || suite_of(check.name) != "teardown") return std::nullopt;
  return std::ranges::max(waits, {}, &Measurement::value);
}

}  // namespace

void add_grid_line(Element svg, const GridLine& line, double value) {
  add_grid_line(svg, line, fmt::format("{:g}", value));
}

void add_grid_line(Element svg, const GridLine& line, const std::string& label) {
  svg.add("line").set("x1", line.left).set("x2", line.right).set("y1", line.y).set("y2", line.y);
  svg.add("text", label).set("x", line.left - line.label_gap).set("y", line.y + 4).set("text-anchor", "end");
}

void add_peer_matrices(Element body, const Report& report) {
  const auto pairs = filtered(report.checks, [](const CheckResult& check) {
    const auto family = family_of(check.name);
    return check.status != Status::skip && family != check.name &&
           (family == check_names::peer_integrity || family == check_names::peer_bandwidth);
  });
  if (pairs.empty()) return;
  double fastest = 0;
  for (const auto& check : pairs) {
    if (const auto* rate = find_by(check.measurements, "peer_copy", &Measurement::name))
      fastest = std::max(fastest, rate->value);
  }
  auto figures = body.add_section("peers", "From GPU to GPU").add("div").set("class", "figures");
  for (const Mode mode : distinct(mapped(pairs, &CheckResult::mode))) {
    auto figure = figures.add("figure");
    figure.add("figcaption", fmt::format("{}: from row to column{}", mode, fastest > 0 ? ", in GB/s" : ""));
    std::vector<std::string> headings{""};
    append(headings, mapped(report.gpus, &Gpu::label));
    auto table = figure.add_table(headings);
    for (const auto& from : report.gpus) {
      auto row = table.add("tr");
      row.add("th", from.label).set("scope", "row");
      for (const auto& to : report.gpus) add_pair(row, report, from.label + "_" + to.label, mode, fastest);
    }
  }
}

void add_collective_curves(Element body, const Report& report) {
  std::optional<Element> figures;
  for (const auto& kind : figure_kinds()) {
    const auto curves = curves_of(report, std::string{kind.name});
    if (curves.empty()) continue;
    if (!figures)
      figures = body.add_section("nccl", "NCCL by message size").add("div").set("class", "figures");
    auto figure = figures->add("figure");
    const auto title = fmt::format("{}, in {}{}", kind.name, kind.unit,
                                   has(curves, "expected", &Curve::name) ? "" : "; no profile has a figure");
    figure.add("figcaption", title);
    Plot{curves}.draw(figure, title);
  }
}

void add_teardown_times(Element body, const Report& report) {
  const auto timed =
      filtered(report.checks, [](const CheckResult& check) { return longest_wait(check).has_value(); });
  if (timed.empty()) return;
  const double longest =
      std::ranges::max(mapped(timed, [](const CheckResult& check) { return longest_wait(check)->value; }));
  const auto modes = distinct(mapped(timed, &CheckResult::mode));
  std::vector<std::string> headings{"check"};
  append(headings, mapped(modes, [](Mode mode) { return fmt::to_string(mode); }));
  auto table = body.add_section("teardown", "From the signal to a clean node").add_table(headings);
  for (const auto& name : distinct(mapped(timed, &CheckResult::name))) {
    auto row = table.add_row({name});
    for (const Mode mode : modes) {
      const auto* check = check_in(report, name, mode);
      const auto wait = check == nullptr ? std::nullopt : longest_wait(*check);
      if (!wait) {
        if (check == nullptr) {
          row.add("td");
        } else {
          row.add("td", check->status, format_as(check->status));
        }
        continue;
      }
      row.add("td", check->status, fmt::format("{:.2f} s of {:g} s", wait->value, *wait->max))
          .set("class", "bar")
          .set("style", fmt::format("--share:{:.0f}%", 100 * wait->value / std::max(longest, 1.0)));
    }
  }
}

}  // namespace gpuvet
