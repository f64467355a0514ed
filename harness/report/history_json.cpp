#include <cmath>
#include <nlohmann/json.hpp>

#include "harness/base/calendar.hpp"
#include "harness/base/ranges.hpp"
#include "harness/report/history_views.hpp"

namespace gpuvet {
namespace {

// A list for visit_fields() would be no shorter: nothing reads this file back, and many fields are derived.
using HistoryJson = nlohmann::ordered_json;

constexpr int history_schema = 1;

HistoryJson entry_of_location(const Location& location) {
  return {{"node", location.node},
          {"label", location.label},
          {"first", utc_time(location.first)},
          {"last", utc_time(location.last)}};
}

HistoryJson entry_of_fault(const PastFault& fault) {
  HistoryJson entry{{"node", fault.node},           {"code", fault.code},
                    {"runs", fault.runs},           {"first", utc_time(fault.first)},
                    {"last", utc_time(fault.last)}, {"message", fault.message}};
  if (!fault.waived.empty()) entry["waived"] = fault.waived;
  return entry;
}

HistoryJson entry_of_trend(const Trend& trend) {
  const auto rounded = [](double value) { return std::round(value * 1000) / 1000; };
  return {{"figure", trend.figure->name},
          {"unit", trend.figure->unit},
          {"runs", trend.points.size()},
          {"first", rounded(trend.points.front().value)},
          {"last", rounded(trend.points.back().value)},
          {"percent_per_week",
           trend.percent_per_week ? HistoryJson(rounded(*trend.percent_per_week)) : HistoryJson()},
          {"percent_of_step",
           trend.percent_of_step ? HistoryJson(rounded(*trend.percent_of_step)) : HistoryJson()},
          {"declining", trend.is_declining}};
}

HistoryJson entry_of_history(const PartHistory& past) {
  HistoryJson entry{{"kind", past.kind},
                    {"id", past.id},
                    {"model", past.model},
                    {"simulated", past.is_simulated},
                    {"runs", past.runs},
                    {"failed_runs", past.failed_runs},
                    {"episodes", past.episodes},
                    {"last_pass", past.last_pass ? HistoryJson(utc_time(*past.last_pass)) : HistoryJson()},
                    {"failing", past.is_failing}};
  if (past.hours_lost > 0) entry["hours_lost"] = past.hours_lost;
  if (!past.serial.empty()) entry["serial"] = past.serial;
  if (!past.locations.empty()) entry["places"] = mapped(past.locations, entry_of_location);
  entry["faults"] = mapped(past.faults, entry_of_fault);
  entry["speeds"] = mapped(past.trends, entry_of_trend);
  return entry;
}

std::string one_line(const HistoryJson& value) {
  return value.dump(-1, ' ', false, HistoryJson::error_handler_t::replace);
}

}  // namespace

// Entry by entry, since the whole as one object would take many times the memory of the history.
std::string render_history_json(const History& history) {
  auto text = one_line({{"schema", history_schema},
                        {"simulated", history.is_simulated},
                        {"runs", history.reports},
                        {"first", utc_time(history.first)},
                        {"last", utc_time(history.last)},
                        {"unread", history.unread}});
  text.pop_back();
  if (history.since)
    text += fmt::format(R"(,"since":"{}","node_hours_lost":{:.2f})", utc_time(*history.since),
                        node_hours_lost(history));
  for (const bool are_nodes : {true, false}) {
    text += are_nodes ? ",\n\"nodes\":[" : ",\n\"parts\":[";
    for (const char* separator = "\n"; const auto& past : history.parts) {
      if ((past.kind == "node") == are_nodes)
        text += std::exchange(separator, ",\n") + one_line(entry_of_history(past));
    }
    text += "\n]";
  }
  return text + "}\n";
}

}  // namespace gpuvet
