// The result model of many nodes. It keeps a few lines of each, so that ten thousand fit in memory.
#pragma once

#include <map>
#include <memory>

#include "harness/base/text.hpp"
#include "harness/model/burn_in.hpp"
#include "harness/model/changes.hpp"
#include "harness/model/fabric.hpp"
#include "harness/model/report.hpp"
#include "harness/model/site_rules.hpp"

namespace gpuvet {

struct NodeDetails;

/// One fault of a node, from the test that found it to the one that closed it. Times are in UTC.
struct FaultStory {
  std::string code;
  std::string message;
  /// These two are empty for a fault of the whole node.
  std::string label;
  std::string serial;
  /// Empty if the record is of an earlier release.
  std::string first_seen;
  std::vector<std::string> seen_again;
  /// These two are empty while it is open. `closed_by` is "passed", "resumed" or "reported".
  std::string closed;
  std::string closed_by;
  /// The serial number, or else the UUID, of the GPU that took this one's place.
  std::string replacement_serial;

  bool operator==(const FaultStory&) const = default;
};

/// What gpuvet did to a node's state in Slurm. Reports store only the text, so only this type words and reads
/// it.
struct NodeChange {
  static constexpr std::string_view start_of_drain = "drained (";

  std::string text;

  static NodeChange drained(const std::string& reason) {
    return {std::string{start_of_drain} + reason + ")"};
  }
  static NodeChange resumed() { return {"resumed"}; }
  void add_release_from(const std::string& reservation) {
    text += (text.empty() ? "released from " : " and released from ") + reservation;
  }

  [[nodiscard]] bool is_drain() const { return text.starts_with(start_of_drain); }
  [[nodiscard]] bool is_drain_for(const Finding& cause) const {
    return is_drain() && contains(text, cause.code);
  }
};

struct NodeResult {
  std::string node;
  /// Skip for a node without NVIDIA GPUs.
  Status verdict = Status::inconclusive;
  std::string reason;
  bool simulated = false;
  std::string job;
  std::string started;
  double seconds = 0;

  /// Where a node's GPUs differ, these three list each kind.
  std::string gpu_model;
  std::string vbios;
  std::string driver;
  std::size_t gpu_count = 0;
  /// Of its smallest GPU.
  std::uint64_t memory_mib = 0;

  std::vector<Mode> working_flags;
  std::optional<Mode> flag_to_use;
  std::vector<Finding> findings;
  NodeChange change;
  /// Of its middle GPU or pair, on the host. Not stored in a fleet's report.
  std::vector<Measurement> speeds;
  /// It failed only in comparison with identical nodes, and was not measured again: no reason to drain it.
  bool is_only_slower = false;
  /// The result is that of an earlier command in the same folder.
  bool is_kept = false;
  /// For what only the comparison with other nodes finds. Not stored.
  std::vector<Waiver> waivers;
  /// From the node's record, oldest first.
  std::vector<FaultStory> faults;
  /// From the node's own report, or null. Shared, since results are often copied. Not stored.
  std::shared_ptr<const NodeDetails> details;

  // Only the reason says what left a node open, since a fleet's report has no field for that.
  static constexpr const char* could_not_tell = " could not tell: ";
  void set_left_open_by(const CheckResult& check) { reason = check.name + could_not_tell + check.reason; }
  [[nodiscard]] bool is_left_open_by(const Finding& found) const {
    return !found.message.empty() && reason.ends_with(could_not_tell + found.message);
  }
};

/// A node that differs from most nodes with the same GPU model.
struct Outlier {
  std::string node;
  /// "driver", "vbios" or "gpu_count".
  std::string property;
  std::string value;
  std::string usual;
};

/// One all-reduce between two nodes.
struct PairTrial {
  std::string one;
  std::string other;
  Status status = Status::inconclusive;
  std::string reason;
  /// In GB/s, if the all-reduce ended.
  double busbw = 0;
  /// The finding, after a failure.
  std::string code;
  /// "InfiniBand with GPUDirect", "sockets".
  std::string transport;
  /// By node, the findings that put the failure down to the network. Not stored.
  std::map<std::string, std::vector<Finding>> network_findings;
};

struct Fleet {
  Status verdict = Status::inconclusive;
  std::string reason;
  std::optional<int> interrupted_by;
  std::vector<NodeResult> nodes;
  std::vector<Outlier> outliers;
  std::vector<PairTrial> pairs;
  std::optional<BurnIn> burn_in;
  std::optional<FabricResult> fabric;
  /// For the reader only: it has no say in the verdict, and is not stored.
  std::optional<Changes> since_before;

  [[nodiscard]] bool is_simulated() const { return std::ranges::any_of(nodes, &NodeResult::simulated); }

  /// They belong to no node.
  [[nodiscard]] std::vector<Finding> findings_of_fabric() const;
  /// Of each node of the burn-in.
  [[nodiscard]] std::map<std::string, double> hours_under_load() const;
  /// One for each node, in their order, and then one for the fabric if that was tested. A node's own checks
  /// are in its own files.
  [[nodiscard]] std::vector<CheckResult> as_checks() const;
};

}  // namespace gpuvet
