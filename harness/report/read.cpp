#include "harness/report/read.hpp"

#include <fmt/format.h>

#include <csignal>
#include <map>

#include "harness/base/process/signals.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/stored_json.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/model/figures.hpp"
#include "harness/report/json.hpp"

namespace gpuvet {
namespace {

template <typename Term>
Term term_in(const StoredValue& word, Term last) {
  const auto text = word.text();
  for (int term = 0; term <= static_cast<int>(last); ++term) {
    if (format_as(static_cast<Term>(term)) == text) return static_cast<Term>(term);
  }
  throw UsageError{fmt::format("it has the unknown word '{:.40}'", text)};
}

Mode mode_in(const StoredValue& word) { return term_in(word, Mode::none); }

Mode flag_in(const StoredValue& word) { return word.text() == "--nv" ? Mode::nv : Mode::nvccli; }

std::optional<int> place_in(const StoredValue& object, std::string_view key) {
  return object.find(key) ? std::optional{static_cast<int>(object.count(key))} : std::nullopt;
}

Gpu gpu_numbered(std::optional<int> position, std::string uuid, std::string pci) {
  return {.label = position ? fmt::format("gpu{}", *position) : "",
          .position = position,
          .uuid = std::move(uuid),
          .pci = std::move(pci)};
}

Gpu gpu_in(const StoredValue& object) {
  auto gpu = gpu_numbered(place_in(object, "gpu"), object.text("uuid"), object.text("pci"));
  if (object.has("label")) gpu.label = object.text("label");
  gpu.mig_uuid = object.text("mig_uuid");
  gpu.name = object.text("name");
  gpu.memory_bytes = object.count("memory_mib") << 20U;
  gpu.vbios = object.text("vbios");
  return gpu;
}

Evidence evidence_in(const StoredValue& object) {
  return {object.text("file"), place_in(object, "line").value_or(0), object.text("text")};
}

Finding finding_in(const StoredValue& object) {
  const auto subject = object.at("subject");
  Finding found{.code = object.at("code").text(),
                .severity = term_in(object.at("severity"), Severity::warning),
                .message = object.at("message").text(),
                .action = term_in(object.at("action"), Action::repair),
                .remedy = object.at("remedy").text(),
                .subject = {.link = place_in(subject, "link"), .sm = place_in(subject, "sm")},
                .evidence = each(object.entries("evidence"), evidence_in),
                .modes = each(object.entries("modes"), mode_in)};
  if (subject.has("mode")) found.subject.mode = mode_in(subject.at("mode"));
  if (subject.has("gpu")) found.subject.gpu = gpu_in(subject);
  if (subject.has("peer"))
    found.subject.peer =
        gpu_numbered(place_in(subject, "peer"), subject.text("peer_uuid"), subject.text("peer_pci"));
  return found;
}

Measurement measurement_in(const StoredValue& object) {
  Measurement measurement{object.at("name").text(), object.at("value").number(), object.at("unit").text()};
  if (object.has("max")) measurement.max = object.number("max");
  measurement.conditions = {object.text("topology"), place_in(object, "ranks").value_or(0),
                            object.count("bytes")};
  const auto* kind = figure_kind(measurement.name);
  if (kind == nullptr) return measurement;

  if (measurement.unit != kind->unit)
    throw UsageError{
        fmt::format("the unit of {} is {}, not '{:.20}'", kind->name, kind->unit, measurement.unit)};
  if (measurement.value <= 0) throw UsageError{fmt::format("its {} is not above 0", kind->name)};
  if (object.has("min")) measurement.min = object.number("min");
  if (object.has("expected")) measurement.expected = object.number("expected");
  measurement.judged_by = object.text("judged_by");
  return measurement;
}

/// A check's findings are only codes in the file, and stay out.
CheckResult stored_check_in(const StoredValue& object) {
  return {.name = object.at("name").text(),
          .mode = mode_in(object.at("mode")),
          .status = term_in(object.at("status"), Status::skip),
          .reason = object.text("reason"),
          .seconds = object.number("seconds"),
          .measurements = each(object.entries("measurements"), measurement_in)};
}

std::optional<int> interruption_in(const StoredValue& object) {
  if (!object.has("interrupted")) return std::nullopt;
  for (const int signal : {SIGINT, SIGHUP}) {
    if (object.text("interrupted") == signal_name(signal)) return signal;
  }
  return SIGTERM;
}

Report run_in(const StoredValue& object) {
  Report report{.verdict = term_in(object.at("verdict"), Status::inconclusive),
                .reason = object.text("reason"),
                .node = object.at("node").text(),
                .job = object.text("job"),
                .interrupted_by = interruption_in(object),
                .started = object.text("started"),
                .seconds = object.number("seconds"),
                .driver_version = object.text("driver"),
                .gpus = each(object.entries("gpus"), gpu_in),
                .checks = each(object.entries("checks"), stored_check_in),
                .findings = each(object.entries("findings"), finding_in)};
  if (object.has("level")) report.level = term_in(object.at("level"), Level::long_);
  if (object.has("seed")) report.seed = object.count("seed");
  if (object.at("simulated").is_true()) report.simulated = "node";
  if (const auto advice = object.find("recommendation")) {
    report.recommendation = {flag_in(advice->at("flag")), advice->text("reason"), advice->text("command"),
                             each(advice->entries("working_flags"), flag_in)};
  }

  const bool is_sound = !report.interrupted_by && count_with(report.checks, Status::pass) > 0 &&
                        std::ranges::none_of(report.checks, is_setback, &CheckResult::status);
  if (report.verdict == Status::pass && !is_sound) throw UsageError{"it says pass, but its checks do not"};
  if (report.node.empty()) throw UsageError{"it names no node"};
  return report;
}

NodeResult node_in(const StoredValue& object) {
  NodeResult node{.node = object.at("node").text(),
                  .verdict = term_in(object.at("verdict"), Status::skip),
                  .reason = object.text("reason"),
                  .simulated = object.has("simulated") && object.at("simulated").is_true(),
                  .job = object.text("job"),
                  .started = object.text("started"),
                  .seconds = object.number("seconds"),
                  .gpu_model = object.text("gpu_model"),
                  .vbios = object.text("vbios"),
                  .driver = object.text("driver"),
                  .gpu_count = object.count("gpu_count"),
                  .memory_mib = object.count("memory_mib"),
                  .working_flags = each(object.entries("working_flags"), flag_in),
                  .change = object.text("change")};
  if (object.has("flag")) node.flag_to_use = flag_in(object.at("flag"));
  return node;
}

PairTrial pair_in(const StoredValue& object) {
  const auto nodes = object.entries("nodes");
  if (nodes.size() != 2) throw UsageError{"a pair does not have two nodes"};
  return {.one = nodes.front().text(),
          .other = nodes.back().text(),
          .status = term_in(object.at("status"), Status::skip),
          .reason = object.text("reason"),
          .busbw = object.number("busbw")};
}

Fleet fleet_in(const StoredValue& object) {
  Fleet fleet{.verdict = term_in(object.at("verdict"), Status::inconclusive),
              .interrupted_by = interruption_in(object),
              .nodes = each(object.entries("nodes"), node_in),
              .pairs = each(object.entries("pairs"), pair_in)};
  std::map<std::string, NodeResult*> by_name;
  for (auto& node : fleet.nodes) by_name[node.node] = &node;
  for (const auto& found : object.entries("findings")) {
    const auto owner = by_name.find(found.at("subject").text("node"));
    if (owner == by_name.end()) throw UsageError{"a finding is about a node that it does not list"};
    owner->second->findings.push_back(finding_in(found));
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
