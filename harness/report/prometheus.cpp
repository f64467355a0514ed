#include "harness/report/prometheus.hpp"

#include <fmt/ranges.h>

#include <ctime>
#include <map>

#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/model/check_name.hpp"
#include "harness/model/figures.hpp"

namespace gpuvet {
namespace {

using Labels = std::map<std::string, std::string>;
/// A map, since the collector refuses a series that stands twice.
using Series = std::map<Labels, double>;

std::string label_text(const Labels::value_type& label) {
  std::string value;
  for (const char letter : printable(label.second))
    value += (letter == '"' || letter == '\\' ? "\\" : "") + std::string{letter};
  return fmt::format("{}=\"{}\"", label.first, value);
}

double seconds_since_epoch(const std::string& time) {
  std::tm parts{};
  strptime(time.c_str(), "%FT%T", &parts);
  return static_cast<double>(timegm(&parts));
}

}  // namespace

std::string render_prometheus(const Report& report) {
  std::string text;
  const auto gauge = [&](const char* name, const char* help, const Series& series) {
    if (!series.empty()) text += fmt::format("# HELP gpuvet_{0} {1}\n# TYPE gpuvet_{0} gauge\n", name, help);
    for (const auto& [own, value] : series) {
      auto labels = own;
      if (report.simulated) labels["simulated"] = "true";
      const auto list = fmt::format("{{{}}}", fmt::join(mapped(labels, label_text), ","));
      text += fmt::format("gpuvet_{}{} {}\n", name, labels.empty() ? "" : list, value);
    }
  };

  Series verdicts;
  for (const Status verdict : {Status::pass, Status::fail, Status::inconclusive})
    verdicts[{{"verdict", fmt::to_string(verdict)}}] = verdict == report.verdict ? 1 : 0;
  Series findings;
  for (const auto& found : report.findings) {
    Labels labels{{"code", found.code},
                  {"severity", fmt::to_string(found.severity)},
                  {"action", fmt::to_string(found.action)},
                  {"gpu", found.subject.gpu ? found.subject.gpu->label : ""}};
    if (const auto& part = found.subject.part; part && part->kind == "adapter")
      labels["adapter"] = part->label;
    ++findings[labels];
  }
  Series checks;
  std::map<std::string, Series> by_unit;
  for (const auto& check : report.checks) {
    const auto mode = fmt::to_string(check.mode);
    ++checks[{{"check", family_of(check.name)}, {"mode", mode}, {"status", fmt::to_string(check.status)}}];
    for (const auto& one : check.measurements) {
      const Labels labels{{"check", check.name}, {"mode", mode}, {"figure", one.name}};
      if (is_peak(one, check)) by_unit[one.unit][labels] = one.value * (one.unit == "TFLOPS" ? 1e12 : 1e9);
      if (suite_of(check.name) == "teardown" && one.unit == "s") by_unit[one.unit][labels] = one.value;
    }
  }

  gauge("verdict", "1 for the verdict of the last run.", verdicts);
  gauge("run_start_time_seconds", "When it began, since the epoch.",
        {{Labels{}, seconds_since_epoch(report.started)}});
  gauge("run_duration_seconds", "How long it took.", {{Labels{}, report.seconds}});
  gauge("gpus", "The GPUs that it owned.", {{Labels{}, static_cast<double>(report.gpus.size())}});
  gauge("checks", "The parts of a check that ended with this status.", checks);
  gauge("findings", "The findings with this code.", findings);
  gauge("bandwidth_bytes_per_second", "For a collective, at the largest message.", by_unit["GB/s"]);
  gauge("tensor_operations_per_second", "The tensor cores' throughput.", by_unit["TFLOPS"]);
  gauge("teardown_seconds", "From the signal until this was so.", by_unit["s"]);
  return text;
}

bool says_pass(const std::string& metrics) { return contains(metrics, "verdict=\"pass\"} 1\n"); }

}  // namespace gpuvet
