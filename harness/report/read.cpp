#include "harness/report/read.hpp"
#include <algorithm>

#include <map>
#include <stdexcept>
#include "harness/base/stored_json.hpp"
#include "harness/base/text.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/model/check_name.hpp"
#include "harness/model/figures.hpp"
#include "harness/report/stored_fields.hpp"

namespace gpuvet {
namespace {

/// An enum's format_as() is its only list of words. It must throw past the last one, as array::at() does.
template <typename Term>
Term term_in(const StoredValue& word) {
  const auto text = word.text();
  try {
    int term = 0;
    while (format_as(static_cast<Term>(term)) != text) ++term;
    return static_cast<Term>(term);
  } catch (const std::out_of_range&) {
    throw UsageError{fmt::format("it has the unknown word '{:.40}'", text)};
  }
}

template <typename Value>
void read_into(const StoredValue& stored, Value& value);

template <typename Value>
void read_into(const StoredValue& stored, std::vector<Value>& values) {
  values.clear();
  for (const auto& entry : stored.entries()) read_into(entry, values.emplace_back());
}

template <typename Value>
void read_into(const StoredValue& stored, std::optional<Value>& value) {
  read_into(stored, value.emplace());
}

struct FileReader {
  static constexpr bool writes = false;
  const StoredValue& object;

  [[nodiscard]] std::optional<StoredValue> find(std::string_view key, Presence presence) const {
    return presence == Presence::required ? object.at(key) : object.find(key);
  }
  template <typename Value>
  void field(std::string_view key, Value& value, Presence presence) {
    if (const auto stored = find(key, presence)) read_into(*stored, value);
  }
  template <typename Value, typename Conversion>
  void field(std::string_view key, Value& value, Presence presence, Conversion /*conversion*/) {
    const auto stored = find(key, presence);
    if (!stored) return;
    decltype(Conversion::to_file(value)) in_file{};
    read_into(*stored, in_file);
    value = Conversion::from_file(in_file);
  }
  template <typename Value, typename Fields>
  void inline_object(std::string_view key, std::optional<Value>& value, const Fields& fields) {
    if (object.has(key)) fields(value.emplace());
  }
};

// These complete and check a value once its fields are read.

void after_reading(const auto& /*value*/) {}

void after_reading(Gpu& gpu) {
  if (gpu.label.empty() && gpu.position) gpu.label = fmt::format("gpu{}", *gpu.position);
}

void after_reading(Subject& subject) {
  if (subject.gpu) after_reading(*subject.gpu);
  if (subject.peer) after_reading(*subject.peer);
}

void after_reading(Measurement& measurement) {
  const auto* kind = figure_kind(measurement.name);
  if (kind == nullptr) return;
  if (measurement.unit != kind->unit)
    throw UsageError{
        fmt::format("the unit of {} is {}, not '{:.20}'", kind->name, kind->unit, measurement.unit)};
  if (measurement.value <= 0) throw UsageError{fmt::format("its {} is not above 0", kind->name)};
}

void after_reading(FabricResult& fabric) {
  const auto severity_of = [](const FabricFault& fault) { return fault.finding.severity; };
  if (!is_problem(fabric.verdict) && has(fabric.faults, Severity::error, severity_of))
    throw UsageError{fmt::format("its fabric says {}, but has a fault", fabric.verdict)};
}

/// Reports of 0.1.0 lack the fields blocked_by and unfinished. Their reasons say both.
void after_reading(CheckResult& check) {
  if (check.blocked_by.empty() && check.reason.starts_with("blocked by "))
    check.blocked_by = split(check.reason, ' ').at(2);
  if (check.reason == unfinished_reason) check.is_unfinished = true;
}

template <typename Value>
void read_into(const StoredValue& stored, Value& value) {
  if constexpr (HasFields<Value>) {
    FileReader reader{stored};
    visit_fields(reader, value);
    after_reading(value);
  } else if constexpr (std::is_enum_v<Value>) {
    value = term_in<Value>(stored);
  } else if constexpr (std::is_same_v<Value, std::string>) {
    value = stored.text();
  } else if constexpr (std::is_same_v<Value, bool>) {
    value = stored.is_true();
  } else if constexpr (std::is_floating_point_v<Value>) {
    value = stored.number();
  } else {
    value = static_cast<Value>(stored.count());
  }
}

void refuse_skip(Status verdict) {
  if (verdict == Status::skip) throw UsageError{"its verdict is 'skip'"};
}

/// 2 if the check is of this very part, 1 if it is of the whole node, and 0 if it is of another part.
int fit_of(const std::string& check, const Subject& subject) {
  if (check == family_of(check)) return 1;
  const auto suffix = check.substr(family_of(check).size() + 1);
  auto label = subject.part ? subject.part->label : subject.gpu.value_or(Gpu{}).label;
  if (subject.peer) label += "_" + subject.peer->label;
  if (subject.port > 1) label += fmt::format("_port{}", *subject.port);
  return suffix == label ? 2 : 0;
}

/// Reports of 0.1.0 lack found_by, but each of their checks lists the codes that it found.
void fill_in_found_by(const StoredValue& object, Report& report) {
  if (!has(report.findings, "", &Finding::found_by)) return;
  std::map<std::pair<Mode, std::string>, std::vector<std::string>> checks_by_code;
  for (std::size_t index = 0; const auto& stored : object.entries("checks")) {
    const CheckResult& check = report.checks.at(index++);
    for (const auto& code : stored.entries("findings"))
      checks_by_code[{check.mode, code.text()}].push_back(check.name);
  }
  for (auto& found : report.findings) {
    const auto& checks = checks_by_code[{found.subject.mode.value_or(Mode::host), found.code}];
    if (!found.found_by.empty() || checks.empty()) continue;
    found.found_by =
        std::ranges::max(checks, {}, [&](const std::string& check) { return fit_of(check, found.subject); });
  }
}

Report run_in(const StoredValue& object) {
  Report report;
  read_into(object, report);
  // In memory, a finding of the report's own node names none.
  for (auto& found : report.findings) found.subject.node.clear();
  fill_in_found_by(object, report);

  refuse_skip(report.verdict);
  const bool is_sound = !report.interrupted_by && count_with(report.checks, Status::pass) > 0 &&
                        std::ranges::none_of(report.checks, is_problem, &CheckResult::status);
  if (report.verdict == Status::pass && !is_sound) throw UsageError{"it says pass, but its checks do not"};
  if (report.node.empty()) throw UsageError{"it names no node"};
  return report;
}

Fleet fleet_in(const StoredValue& object) {
  Fleet fleet;
  read_into(object, fleet);
  refuse_skip(fleet.verdict);
  std::map<std::string, NodeResult*> by_name;
  for (auto& node : fleet.nodes) by_name[node.node] = &node;
  for (const auto& stored : object.entries("findings")) {
    Finding found;
    read_into(stored, found);
    // The fabric has its own findings once more.
    if (fleet.fabric && found.subject.node.empty()) continue;
    const auto owner = by_name.find(std::exchange(found.subject.node, ""));
    if (owner == by_name.end()) throw UsageError{"a finding is about a node that it does not list"};
    owner->second->findings.push_back(found);
  }
  return fleet;
}

}  // namespace

StoredReport read_report(const fs::path& file) {
  const auto object = read_json(file);
  if (!object.has("schema") || !object.has("verdict")) throw UsageError{"it is not a gpuvet report"};
  if (object.count("schema") != report_schema)
    throw UsageError{
        fmt::format("its schema is {}, and this gpuvet reads {}", object.count("schema"), report_schema)};
  return object.has("nodes") ? StoredReport{fleet_in(object)} : run_in(object);
}

}  // namespace gpuvet
