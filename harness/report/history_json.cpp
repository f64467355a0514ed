#include <cmath>
#include <nlohmann/json.hpp>

#include "harness/base/calendar.hpp"
#include "harness/base/ranges.hpp"
#include "harness/report/history_views.hpp"

namespace gpuvet {
namespace {

using HistoryJson = nlohmann::ordered_json;

constexpr int history_schema = 1;

HistoryJson entry_of_stay(const Stay& stay) {
  return {{"node", stay.node},
          {"label", stay.label},
          {"first", utc_time(stay.first)},
          {"last", utc_time(stay.last)}};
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
          {"declining", trend.is_declining}};
}

HistoryJson entry_of_life(const Life& life) {
  HistoryJson entry{{"kind", life.kind},
                    {"id", life.id},
                    {"model", life.model},
                    {"simulated", life.is_simulated},
                    {"runs", life.runs},
                    {"failed_runs", life.failed_runs},
                    {"episodes", life.episodes},
                    {"last_pass", life.last_pass ? HistoryJson(utc_time(*life.last_pass)) : HistoryJson()},
                    {"failing", life.is_failing}};
  if (!life.serial.empty()) entry["serial"] = life.serial;
  if (!life.stays.empty()) entry["places"] = mapped(life.stays, entry_of_stay);
  entry["faults"] = mapped(life.faults, entry_of_fault);
  entry["speeds"] = mapped(life.trends, entry_of_trend);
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
  for (const bool are_nodes : {true, false}) {
    text += are_nodes ? ",\n\"nodes\":[" : ",\n\"parts\":[";
    for (const char* separator = "\n"; const auto& life : history.lives) {
      if ((life.kind == "node") == are_nodes)
        text += std::exchange(separator, ",\n") + one_line(entry_of_life(life));
    }
    text += "\n]";
  }
  return text + "}\n";
}

}  // namespace gpuvet
