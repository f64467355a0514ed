// What gpuvet asks of Slurm about nodes. A test can put a Slurm of its own behind it.
#pragma once

#include <map>

#include "harness/platform/slurm/records.hpp"

namespace gpuvet {

/// Every call throws SlurmError.
class NodeControl {
 public:
  NodeControl() = default;
  NodeControl(const NodeControl&) = delete;
  NodeControl& operator=(const NodeControl&) = delete;
  virtual ~NodeControl() = default;

  /// Those of a hostlist, or all for an empty one, in one request.
  virtual std::map<std::string, SlurmNode> nodes(const std::string& hostlist) = 0;
  /// A text to search in. nodes() makes the controller send all nodes, even for one name, and this does not.
  virtual std::string reasons_of(const std::string& node) = 0;
  /// It replaces any earlier reason, and the flag FAIL.
  virtual void drain(const std::string& hostlist, const std::string& reason) = 0;
  /// Sets FAIL in place of DRAIN. That keeps jobs out too, and the end of a reboot does not lift it.
  virtual void mark_as_failing(const std::string& node, const std::string& reason) = 0;
  /// It leaves a node that is down as it is. Slurm 24.11 shows the reason a while longer.
  virtual void undrain(const std::string& hostlist) = 0;
  /// It also returns a node that is down.
  virtual void resume(const std::string& hostlist) = 0;
};

/// Through scontrol and sinfo. No signal cuts a call short, or it could come between a drain and its undoing.
class ScontrolNodes final : public NodeControl {
 public:
  /// Each call gives up after that long.
  explicit ScontrolNodes(double seconds) : seconds_{seconds} {}

  std::map<std::string, SlurmNode> nodes(const std::string& hostlist) override;
  std::string reasons_of(const std::string& node) override;
  void drain(const std::string& hostlist, const std::string& reason) override;
  void mark_as_failing(const std::string& node, const std::string& reason) override;
  void undrain(const std::string& hostlist) override;
  void resume(const std::string& hostlist) override;

 private:
  void take_out(const std::string& hostlist, const std::string& state, const std::string& reason) const;

  double seconds_;
};

}  // namespace gpuvet
