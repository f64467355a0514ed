// Slurm's nodes, in memory. `RealSlurm.TheOneInMemoryAnswersAsItDoes` holds it to the real one.
#pragma once

#include <set>
#include <utility>

#include "harness/base/hostlist.hpp"
#include "harness/platform/slurm/client.hpp"
#include "harness/platform/slurm/node_control.hpp"

namespace gpuvet::test {

class MemorySlurm : public NodeControl {
 public:
  struct Node {
    std::vector<std::string> partitions{"gpu"};
    bool is_drained = false;
    bool is_down = false;
    bool is_in_maintenance = false;
    std::string reason;
    std::int64_t booted = 0;
    bool is_failing = false;
    bool is_rebooting = false;
    std::string next_state;
  };

  [[nodiscard]] SlurmNode view_of(const std::string& name) const {
    const auto& node = state.at(name);
    return {.name = name,
            .state = std::string{node.is_down ? "DOWN" : "IDLE"} + (node.is_drained ? "+DRAIN" : "") +
                     (node.is_failing ? "+FAIL" : "") + (node.is_rebooting ? "+REBOOT_ISSUED" : "") +
                     (node.is_in_maintenance ? "+MAINTENANCE+RESERVED" : ""),
            .reason = node.reason,
            .partitions = node.partitions,
            .booted = node.booted,
            .next_state = node.next_state};
  }

  SlurmNodes nodes(const std::string& hostlist) override {
    SlurmNodes shown;
    for (const auto& name : expand_hostlist(hostlist)) shown[name] = view_of(name);
    for (const auto& [name, node] : state) {
      if (hostlist.empty()) shown[name] = view_of(name);
    }
    return shown;
  }

  std::string reasons_of(const std::string& name) override { return state.at(name).reason; }

  void mark_as_failing(const std::string& name, const std::string& reason) override {
    auto& node = state.at(name);
    node.is_failing = true;
    node.is_drained = false;
    node.reason = reason;
  }

  /// As `scontrol reboot` does for an idle node. Both texts may be empty.
  void issue_reboot(const std::string& name, const std::string& next_state, const std::string& reason) {
    auto& node = state.at(name);
    node.is_down = node.is_rebooting = true;
    node.next_state = next_state;
    if (!reason.empty()) node.reason = reason;
    node.reason = (node.reason.empty() ? "reboot requested" : node.reason) + " : reboot issued";
  }

  /// Its slurmd registers again.
  void end_reboot(const std::string& name, std::int64_t time) {
    auto& node = state.at(name);
    node.booted = time;
    node.is_down = node.is_rebooting = false;
    if (!std::exchange(node.next_state, "").empty()) node.is_drained = false;
    if (!node.is_drained && !node.is_failing && !keeps_old_reasons) node.reason.clear();
  }

  void drain(const std::string& hostlist, const std::string& reason) override {
    for (const auto& name : expand_hostlist(hostlist)) {
      state.at(name).is_drained = true;
      state.at(name).is_failing = false;
      state.at(name).reason = reason;
    }
  }

  void undrain(const std::string& hostlist) override {
    for (const auto& name : expand_hostlist(hostlist)) {
      auto& node = state.at(name);
      if (node.is_failing) throw SlurmError{"Invalid node state specified"};
      node.is_drained = false;
      if (!node.is_down && !keeps_old_reasons) node.reason.clear();
    }
  }

  void resume(const std::string& hostlist) override {
    for (const auto& name : expand_hostlist(hostlist)) {
      auto& node = state.at(name);
      if (!view_of(name).is_out_of_service()) throw SlurmError{"Invalid node state specified"};
      node.is_drained = node.is_down = node.is_failing = false;
      if (!keeps_old_reasons) node.reason.clear();
    }
  }

  std::map<std::string, Node> state;
  /// As 24.11 does without accounting, until a job starts on the node.
  bool keeps_old_reasons = false;
};

}  // namespace gpuvet::test
