#include "harness/report/json.hpp"

#include <fmt/format.h>

#include <cmath>

#include "harness/base/environment.hpp"
#include "harness/base/process/signals.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/version.hpp"

namespace gpuvet {
namespace {

using Json = nlohmann::ordered_json;

/// Whole numbers stay whole, and the rest keep microseconds.
Json json_number(double value) {
  if (value == std::trunc(value) && std::abs(value) < 1e15) return static_cast<std::int64_t>(value);
  return std::round(value * 1e6) / 1e6;
}

void add_if_known(Json& object, const char* key, const std::string& value) {
  if (!value.empty()) object[key] = value;
}

Json gpu_json(const Gpu& gpu) {
  Json object{{"gpu", gpu.position}, {"label", gpu.label}};
  add_if_known(object, "uuid", gpu.uuid);
  add_if_known(object, "mig_uuid", gpu.mig_uuid);
  add_if_known(object, "pci", gpu.pci);
  return object;
}

Json measurement_json(const Measurement& measurement) {
  Json object{
      {"name", measurement.name}, {"value", json_number(measurement.value)}, {"unit", measurement.unit}};
  if (measurement.max) object["max"] = json_number(*measurement.max);
  add_if_known(object, "topology", measurement.conditions.topology);
  if (measurement.conditions.ranks != 0) object["ranks"] = measurement.conditions.ranks;
  if (measurement.conditions.bytes != 0) object["bytes"] = measurement.conditions.bytes;
  if (measurement.min) object["min"] = json_number(*measurement.min);
  if (measurement.expected) object["expected"] = json_number(*measurement.expected);
  add_if_known(object, "judged_by", measurement.judged_by);
  return object;
}

Json check_json(const CheckResult& check) {
  return {{"name", check.name},
          {"mode", format_as(check.mode)},
          {"status", format_as(check.status)},
          {"reason", check.reason},
          {"seconds", json_number(check.seconds)},
          {"measurements", each(check.measurements, measurement_json)},
          {"findings", each(check.findings, &Finding::code)}};
}

Json subject_json(const Subject& subject, const std::string& node) {
  Json object{{"node", subject.node.empty() ? node : subject.node}};
  if (subject.rank) object["rank"] = *subject.rank;
  if (subject.mode) object["mode"] = format_as(*subject.mode);
  if (subject.gpu) object.update(gpu_json(*subject.gpu));
  if (subject.peer) {
    object["peer"] = subject.peer->position;
    add_if_known(object, "peer_uuid", subject.peer->uuid);
    add_if_known(object, "peer_pci", subject.peer->pci);
  }
  if (subject.link) object["link"] = *subject.link;
  if (subject.sm) object["sm"] = *subject.sm;
  return object;
}

Json finding_json(const Finding& finding, const std::string& node) {
  const auto evidence_json = [](const Evidence& one) {
    return Json{{"file", one.file}, {"line", one.line}, {"text", one.text}};
  };
  Json object{{"code", finding.code},
              {"severity", format_as(finding.severity)},
              {"message", finding.message},
              {"action", format_as(finding.action)},
              {"remedy", finding.remedy},
              {"subject", subject_json(finding.subject, node)},
              {"modes", each(finding.modes, [](Mode mode) { return fmt::to_string(mode); })},
              {"evidence", each(finding.evidence, evidence_json)}};
  if (!finding.corrections.empty()) object["corrections"] = finding.corrections;
  return object;
}

Json flag_json(Mode mode) { return fmt::format("--{}", mode); }

Json node_json(const NodeResult& node) {
  Json object{{"node", node.node},
              {"verdict", format_as(node.verdict)},
              {"reason", node.reason},
              {"simulated", node.simulated}};
  add_if_known(object, "job", node.job);
  add_if_known(object, "started", node.started);
  object["seconds"] = json_number(node.seconds);
  object["gpu_count"] = node.gpu_count;
  add_if_known(object, "gpu_model", node.gpu_model);
  if (node.memory_mib != 0) object["memory_mib"] = node.memory_mib;
  add_if_known(object, "driver", node.driver);
  add_if_known(object, "vbios", node.vbios);
  object["working_flags"] = each(node.working_flags, flag_json);
  if (node.flag_to_use) object["flag"] = flag_json(*node.flag_to_use);
  add_if_known(object, "change", node.change);
  return object;
}

Json pair_json(const PairTrial& trial) {
  Json object{{"nodes", Json::array({trial.one, trial.other})}, {"status", format_as(trial.status)}};
  add_if_known(object, "reason", trial.reason);
  if (trial.status == Status::pass) object["busbw"] = json_number(trial.busbw);
  return object;
}

std::string text_of(const Json& object) {
  return object.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace

std::string render_json(const Report& report) {
  Json object{{"schema", report_schema},
              {"verdict", format_as(report.verdict)},
              {"reason", report.reason},
              {"simulated", report.simulated.has_value()},
              {"node", report.node}};
  add_if_known(object, "job", report.job);
  if (report.interrupted_by) object["interrupted"] = signal_name(*report.interrupted_by);
  object["version"] = version;
  if (report.seed)
    object.update({{"started", report.started},
                   {"seconds", json_number(report.seconds)},
                   {"level", format_as(report.level)},
                   {"seed", report.seed}});
  add_if_known(object, "driver", report.driver_version);
  object["gpus"] = each(report.gpus, [](const Gpu& gpu) {
    auto entry = gpu_json(gpu);
    entry["name"] = gpu.name;
    if (gpu.memory_bytes != 0) entry["memory_mib"] = gpu.memory_bytes >> 20U;
    add_if_known(entry, "vbios", gpu.vbios);
    return entry;
  });
  object["checks"] = each(report.checks, check_json);
  object["findings"] = each(
      report.findings, [&](const Finding& one) { return finding_json(one, report.seed ? report.node : ""); });
  for (const auto& listed : report.inventory)
    object["inventory"].push_back({{"node", listed.node}, {"gpus", listed.gpus}, {"model", listed.model}});
  if (const auto& advice = report.recommendation) {
    object["recommendation"] = {{"flag", flag_json(advice->flag)},
                                {"reason", advice->reason},
                                {"command", advice->command},
                                {"working_flags", each(advice->working, flag_json)}};
  }
  return text_of(object);
}

std::string render_json(const Fleet& fleet) {
  Json object{{"schema", report_schema},
              {"verdict", format_as(fleet.verdict)},
              {"reason", fleet.reason},
              {"simulated", fleet.is_simulated()},
              {"node", node_name()}};
  if (fleet.interrupted_by) object["interrupted"] = signal_name(*fleet.interrupted_by);
  object["version"] = version;
  object["nodes"] = each(fleet.nodes, node_json);
  object["outliers"] = each(fleet.outliers, [](const Outlier& odd) {
    return Json{{"node", odd.node}, {"property", odd.property}, {"value", odd.value}, {"usual", odd.usual}};
  });
  object["pairs"] = each(fleet.pairs, pair_json);
  object["gpus"] = Json::array();
  object["checks"] = each(fleet.nodes, [](const NodeResult& node) { return check_json(node.as_check()); });
  auto& findings = object["findings"] = Json::array();
  for (const Severity severity : {Severity::error, Severity::warning}) {
    for (const auto& node : fleet.nodes) {
      for (const auto& found : node.findings) {
        if (found.severity == severity) findings.push_back(finding_json(found, node.node));
      }
    }
  }
  return text_of(object);
}

std::string render_json(const Changes& changes) {
  const auto change_json = [](const Change& one) {
    return Json{{"node", one.node},
                {"effect", format_as(one.effect)},
                {"subject", one.subject},
                {"before", one.before},
                {"after", one.after}};
  };
  return text_of({{"schema", report_schema},
                  {"verdict", format_as(changes.verdict)},
                  {"reason", changes.reason},
                  {"simulated", changes.is_simulated},
                  {"changes", each(changes.changes, change_json)}});
}

}  // namespace gpuvet
