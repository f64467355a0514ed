#include <fmt/ranges.h>

#include <map>

#include "harness/base/calendar.hpp"
#include "harness/base/hostlist.hpp"
#include "harness/model/figures.hpp"
#include "harness/report/axis.hpp"
#include "harness/report/charts.hpp"
#include "harness/report/history_views.hpp"
#include "harness/report/page.hpp"

namespace gpuvet {
namespace {

/// A browser slows down with more. history.json has all.
constexpr std::size_t most_offenders_on_page = 500;
constexpr std::size_t most_plots = 100;
constexpr std::size_t most_points_in_plot = 400;

constexpr double plot_left = 70;
constexpr double plot_right = 480;
constexpr double plot_top = 12;
constexpr double plot_bottom = 170;

void draw_trend(Element figures, const std::string& owner, const Trend& trend) {
  const auto& points = trend.points;
  const auto [lowest, highest] = std::ranges::minmax(mapped(points, &Trend::Point::value));
  // At least a tenth of the value, so that a steady speed looks steady.
  const double floor = std::min<double>(lowest, 0.9 * highest);
  const Axis values{floor, highest, plot_bottom, plot_top};
  const Axis times{static_cast<double>(points.front().time), static_cast<double>(points.back().time),
                   plot_left, plot_right};

  auto figure = figures.add("figure");
  const auto caption = owner + ". " + describe_trend(trend);
  auto svg = figure.add("svg").set("viewBox", "0 0 496 196").set("role", "img").set("aria-label", caption);
  for (const double value : {floor, (floor + highest) / 2, static_cast<double>(highest)}) {
    add_grid_line(svg, {.left = plot_left, .right = plot_right, .y = values.place_of(value), .label_gap = 6},
                  describe_rate(value, ""));
  }
  svg.add("text", utc_day(points.front().time)).set("x", plot_left).set("y", plot_bottom + 20);
  svg.add("text", utc_day(points.back().time))
      .set("x", plot_right)
      .set("y", plot_bottom + 20)
      .set("text-anchor", "end");
  std::string line;
  for (std::size_t index = 0; index < points.size(); index += 1 + (points.size() / most_points_in_plot))
    line += fmt::format("{:.1f},{:.1f} ", times.place_of(points[index].time),
                        values.place_of(points[index].value));
  svg.add("g").add("polyline").set("points", line);
  figure.add("figcaption", caption);
}

void add_plots(Element body, const History& history) {
  std::multimap<double, std::pair<const PartHistory*, const Trend*>> declining;
  std::map<std::string, std::pair<const PartHistory*, const Trend*>> steepest_of_figure;
  for (const auto& past : history.parts) {
    for (const auto& trend : past.trends) {
      if (trend.is_declining) declining.emplace(trend.percent_per_week.value_or(0), std::pair{&past, &trend});
      if (trend.is_declining || !trend.percent_per_week) continue;
      auto& steepest = steepest_of_figure[trend.figure->name];
      if (steepest.second == nullptr || trend.percent_per_week < steepest.second->percent_per_week)
        steepest = {&past, &trend};
    }
  }
  const auto add = [&](const char* id, const char* heading, const auto& entries) {
    auto section = body.add_section(id, heading);
    if (entries.empty()) section.add("p", "None.");
    auto figures = section.add("div").set("class", "figures");
    for (const auto& [key, entry] : entries | std::views::take(most_plots))
      draw_trend(figures, describe_owner_of(*entry.first), *entry.second);
    if (entries.size() > most_plots)
      section.add("p", fmt::format("history.json has {} more.", entries.size() - most_plots));
  };
  add("declines", "Speeds that decline", declining);
  add("steady", "For comparison, the steepest of the other speeds", steepest_of_figure);
}

void add_offenders(Element body, const History& history) {
  auto section = body.add_section("offenders", "Nodes and parts that have failed, repeat offenders first");
  std::size_t count = 0;
  for (const auto& past : history.parts) {
    if ((past.failed_runs == 0 && past.faults.empty()) || ++count > most_offenders_on_page) continue;
    auto card = section.add("article").set("class", past.is_failing ? "error" : "warning");
    card.add("h3", past.is_failing ? Status::fail : Status::inconclusive, describe_owner_of(past));
    card.add("p", describe_record(past)).set("class", "aside");
    for (const auto& location : past.locations)
      card.add("p", fmt::format("{} in {}, from {} to {}", location.label, location.node,
                                utc_day(location.first), utc_day(location.last)))
          .set("class", "aside");
    for (const auto& fault : past.faults) card.add("p", describe_past_fault(fault));
  }
  if (count == 0) section.add("p", "None.");
  if (count > most_offenders_on_page)
    section.add("p", fmt::format("history.json has {} more.", count - most_offenders_on_page));
}

void add_node_records(Element body, const History& history) {
  std::vector<const PartHistory*> nodes;
  for (const auto& past : history.parts) {
    if (past.kind == "node") nodes.push_back(&past);
  }
  std::ranges::sort(nodes, precedes_by_number, &PartHistory::id);
  auto table =
      body.add_section("records", "Each node").add_table({"node", "GPUs", "runs", "failed", "last pass"});
  for (const auto* node : nodes) {
    table.add_row({node->id, node->model, std::to_string(node->runs), std::to_string(node->failed_runs)})
        .add("td", node->is_failing || !node->last_pass ? Status::fail : Status::pass,
             node->last_pass ? utc_day(*node->last_pass) : "never");
  }
}

}  // namespace

std::string render_history_page(const History& history) {
  const Page page{"History", describe_extent(history), history.is_simulated, "history.json"};
  add_offenders(page.body(), history);
  add_plots(page.body(), history);
  add_node_records(page.body(), history);
  return page.html();
}

}  // namespace gpuvet
