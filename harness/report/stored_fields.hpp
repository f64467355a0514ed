// The fields of whole reports, which only files hold. model/fields.hpp has those of their parts.
#pragma once
#include <fmt/format.h>
#include <csignal>
#include <optional>
#include <string>
#include <vector>
#include "harness/base/environment.hpp"
#include "harness/base/process/signals.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/base/version.hpp"
#include "harness/model/changes.hpp"
#include "harness/model/fields.hpp"
#include "harness/model/fleet.hpp"
#include "harness/model/gpu.hpp"
#include "harness/model/modes.hpp"
#include "harness/model/report.hpp"
#include "harness/report/acceptance_fields.hpp"

namespace gpuvet {

inline constexpr int report_schema = 1;

/// A mode as the option that a user types.
struct AsOption {
  static std::string to_file(Mode mode) { return option_of(mode); }
  static Mode from_file(const std::string& option) {
    const auto* type = find_by(mode_types, option, &ModeType::option);
    if (type == nullptr) throw UsageError{fmt::format("it has the unknown flag '{:.40}'", option)};
    return type->mode;
  }
  static std::string to_file(std::optional<Mode> mode) { return mode ? to_file(*mode) : ""; }
};

struct AsOptions {
  static std::vector<std::string> to_file(const std::vector<Mode>& modes) { return mapped(modes, option_of); }
  static std::vector<Mode> from_file(const std::vector<std::string>& options) {
    return mapped(options, AsOption::from_file);
  }
};

struct AsSignalName {
  static std::string to_file(std::optional<int> signal) { return signal ? signal_name(*signal) : ""; }
  static int from_file(const std::string& name) {
    if (name == signal_name(SIGINT)) return SIGINT;
    return name == signal_name(SIGHUP) ? SIGHUP : SIGTERM;
  }
};

/// A file says only whether the node was simulated.
struct AsTrueIfSet {
  static bool to_file(const std::optional<std::string>& name) { return name.has_value(); }
  static std::optional<std::string> from_file(bool is_set) {
    return is_set ? std::optional<std::string>{"node"} : std::nullopt;
  }
};

/// For a field that is written from something else, and that a reader has no use for.
template <typename Visitor, typename Value>
void derived_field(Visitor& visitor, std::string_view key, const Value& make) {
  if constexpr (Visitor::writes) visitor.field(key, make(), Presence::always);
}

template <typename Visitor>
void visit_fields(Visitor& visitor, Recommendation& advice) {
  using enum Presence;
  visitor.field("flag", advice.flag, required, AsOption{});
  visitor.field("reason", advice.reason, always);
  visitor.field("command", advice.command, always);
  visitor.field("working_flags", advice.working, always, AsOptions{});
}

template <typename Visitor>
void visit_fields(Visitor& visitor, FailedAt& place) {
  using enum Presence;
  visitor.field("file", place.file, always);
  visitor.field("line", place.line, always);
  visitor.field("text", place.text, always);
  visitor.field("rank", place.rank, if_set);
  visitor.field("node", place.node, if_set);
}

template <typename Visitor>
void visit_fields(Visitor& visitor, ListedNode& listed) {
  using enum Presence;
  visitor.field("node", listed.node, always);
  visitor.field("gpus", listed.gpus, always);
  visitor.field("model", listed.model, always);
}

template <typename Visitor>
void visit_fields(Visitor& visitor, PlacedPart& placed) {
  using enum Presence;
  visitor.field("part", placed.part.kind, required);
  visitor.field("label", placed.part.label, required);
  visitor.field("part_id", placed.part.id, if_set);
  visitor.field("pci", placed.part.pci, if_set);
  visitor.field("numa_node", placed.numa_node, if_set);
  visitor.field("pcie_switch", placed.pcie_switch, if_set);
  visitor.field("bridges", placed.bridges, if_set);
  visitor.field("pcie_link", placed.pcie_link, if_set);
  visitor.field("connection", placed.connection, if_set);
  visitor.field("nvlinks_to", placed.nvlinks_to, if_set);
  visitor.field("model", placed.model, if_set);
  visitor.field("firmware", placed.firmware, if_set);
}

template <typename Visitor>
void visit_fields(Visitor& visitor, StoredOptions& settings) {
  using enum Presence;
  visitor.field("site", settings.site, if_set);
  visitor.field("profile", settings.profile, if_set);
  visitor.field("runtime", settings.runtime, if_set);
  visitor.field("image", settings.image, if_set);
  visitor.field("runtime_args", settings.runtime_arguments, if_set);
  visitor.field("expect_gpus", settings.expected_gpus, if_set);
  visitor.field("duration", settings.duration, if_set);
  visitor.field("pulse", settings.pulse, if_set);
  visitor.field("timeout", settings.timeout, if_set);
  visitor.field("whole_node", settings.whole_node, if_set);
}

template <typename Visitor>
void visit_fields(Visitor& visitor, Report& report) {
  using enum Presence;
  derived_field(visitor, "schema", [] { return report_schema; });
  visitor.field("verdict", report.verdict, required);
  visitor.field("reason", report.reason, always);
  visitor.field("owner", report.owner, if_set);
  visitor.field("failed_at", report.failed_at, if_set);
  visitor.field("simulated", report.simulated, required, AsTrueIfSet{});
  visitor.field("node", report.node, required);
  visitor.field("job", report.job, if_set);
  visitor.field("interrupted", report.interrupted_by, if_set, AsSignalName{});
  derived_field(visitor, "version", [] { return std::string{gpuvet_version}; });
  // Only a run of checks has a seed.
  if (!Visitor::writes || report.seed) {
    visitor.field("started", report.started, always);
    visitor.field("seconds", report.seconds, always);
    visitor.field("level", report.level, always);
    visitor.field("seed", report.seed, always);
  }
  if (!Visitor::writes || report.runs > 1) visitor.field("runs", report.runs, always);
  if (!Visitor::writes || report.settings != StoredOptions{})
    visitor.field("settings", report.settings, always);
  visitor.field("chassis_serial", report.chassis_serial, if_set);
  visitor.field("driver", report.driver_version, if_set);
  visitor.field("kernel", report.kernel_version, if_set);
  visitor.field("gpus", report.gpus, always);
  visitor.field("layout", report.layout, if_set);
  visitor.field("checks", report.checks, always);
  visitor.field("checks_below", report.checks_below, if_set);
  visitor.field("findings", report.findings, always);
  visitor.field("inventory", report.inventory, if_set);
  visitor.field("recommendation", report.recommendation, if_set);
}

template <typename Visitor>
void visit_fields(Visitor& visitor, NodeResult& node) {
  using enum Presence;
  visitor.field("node", node.node, required);
  visitor.field("verdict", node.verdict, required);
  visitor.field("reason", node.reason, always);
  visitor.field("simulated", node.simulated, always);
  visitor.field("job", node.job, if_set);
  visitor.field("started", node.started, if_set);
  visitor.field("seconds", node.seconds, always);
  visitor.field("gpu_count", node.gpu_count, always);
  visitor.field("gpu_model", node.gpu_model, if_set);
  visitor.field("memory_mib", node.memory_mib, if_set);
  visitor.field("driver", node.driver, if_set);
  visitor.field("vbios", node.vbios, if_set);
  visitor.field("working_flags", node.working_flags, always, AsOptions{});
  visitor.field("flag", node.flag_to_use, if_set, AsOption{});
  visitor.field("change", node.change.text, if_set);
  visitor.field("kept", node.is_kept, if_set);
  visitor.field("fault_history", node.faults, if_set);
}

template <typename Visitor>
void visit_fields(Visitor& visitor, Outlier& outlier) {
  using enum Presence;
  visitor.field("node", outlier.node, always);
  visitor.field("property", outlier.property, always);
  visitor.field("value", outlier.value, always);
  visitor.field("usual", outlier.usual, always);
}

template <typename Visitor>
void visit_fields(Visitor& visitor, PairTrial& trial) {
  using enum Presence;
  std::vector nodes{trial.one, trial.other};
  visitor.field("nodes", nodes, required);
  if constexpr (!Visitor::writes) {
    if (nodes.size() != 2) throw UsageError{"a pair does not have two nodes"};
    trial.one = nodes.front();
    trial.other = nodes.back();
  }
  visitor.field("status", trial.status, required);
  visitor.field("reason", trial.reason, if_set);
  visitor.field("busbw", trial.busbw, if_set);
  visitor.field("transport", trial.transport, if_set);
}

/// A file has the findings of all nodes in one list, beside these fields.
template <typename Visitor>
void visit_fields(Visitor& visitor, Fleet& fleet) {
  using enum Presence;
  derived_field(visitor, "schema", [] { return report_schema; });
  visitor.field("verdict", fleet.verdict, required);
  visitor.field("reason", fleet.reason, always);
  derived_field(visitor, "simulated", [&] { return fleet.is_simulated(); });
  derived_field(visitor, "node", node_name);
  visitor.field("interrupted", fleet.interrupted_by, if_set, AsSignalName{});
  derived_field(visitor, "version", [] { return std::string{gpuvet_version}; });
  visitor.field("nodes", fleet.nodes, always);
  derived_field(visitor, "outliers", [&] { return fleet.outliers; });
  visitor.field("pairs", fleet.pairs, always);
  visitor.field("burn_in", fleet.burn_in, if_set);
  visitor.field("fabric", fleet.fabric, if_set);
  derived_field(visitor, "gpus", [] { return std::vector<Gpu>{}; });
  derived_field(visitor, "checks", [&] { return fleet.as_checks(); });
}

template <typename Visitor>
void visit_fields(Visitor& visitor, Change& change) {
  using enum Presence;
  visitor.field("node", change.node, always);
  visitor.field("effect", change.effect, always);
  visitor.field("subject", change.subject, always);
  visitor.field("before", change.before, always);
  visitor.field("after", change.after, always);
}

template <typename Visitor>
void visit_fields(Visitor& visitor, Changes& changes) {
  using enum Presence;
  derived_field(visitor, "schema", [] { return report_schema; });
  visitor.field("verdict", changes.verdict, always);
  visitor.field("reason", changes.reason, always);
  visitor.field("simulated", changes.is_simulated, always);
  visitor.field("changes", changes.changes, always);
}

}  // namespace gpuvet
