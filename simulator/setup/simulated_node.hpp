#pragma once

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "harness/process/child.hpp"
#include "harness/run/options.hpp"

namespace gpuvet::simulator {

struct State;

/// While this lives, the processes that we start find a simulated driver. It changes this process's
/// environment and, for containers, its namespaces, and nothing else outside a folder of its own.
class SimulatedNode {
 public:
  /// Throws UsageError for a bad node or fault, before anything is changed.
  SimulatedNode(const std::string& preset_or_file, const std::vector<std::string>& faults,
                bool for_containers);

  [[nodiscard]] std::string folder() const;

 private:
  void start_tenants(const State& state);

  std::optional<ScratchFolder> folder_;
  std::list<Child> tenants_;
};

/// If this process is inside a simulated node, points the options at its files and gives its name.
std::optional<std::string> adapt_to_simulation(RunOptions& options);

}  // namespace gpuvet::simulator
