#pragma once

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "harness/base/process/child.hpp"
#include "harness/run/options.hpp"

namespace gpuvet::simulator {

struct State;

struct NodeNeeds {
  bool containers = false;
  /// Every GPU's device file leads to the machine's own /dev/nvidiaN, for device cgroups that come later.
  bool device_files = false;
};

/// While this lives, the processes that we start find a simulated driver. It changes this process's
/// environment and, for containers, its namespaces, and nothing else outside a folder of its own.
class SimulatedNode {
 public:
  /// Throws UsageError for a bad node or fault, before anything is changed.
  SimulatedNode(const std::string& preset_or_file, const std::vector<std::string>& faults, NodeNeeds needs);

  [[nodiscard]] std::string folder() const;

 private:
  void start_tenants(const State& state);

  std::optional<ScratchFolder> folder_;
  std::list<Child> tenants_;
};

/// A name for the same node that holds in any folder. Throws UsageError for a bad node or fault.
std::string checked_node_name(const std::string& preset_or_file, const std::vector<std::string>& faults);

/// If this process is inside a simulated node, points the options at its files and gives its name.
std::optional<std::string> adapt_to_simulation(RunOptions& options);

}  // namespace gpuvet::simulator
