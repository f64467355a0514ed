#include "harness/judge/drain.hpp"

#include <array>

#include "harness/base/ranges.hpp"

namespace gpuvet {
namespace {

/// With the action fix-config, each of these says that the node's own set-up stops its jobs.
constexpr auto broken_set_up =
    std::to_array<std::string_view>({"driver.fabric-manager", "driver.uvm-missing", "driver.not-loaded",
                                     // MIG is on and has no instances, or too few.
                                     "visibility.no-device", "visibility.fewer-than-allocated",
                                     // The compute mode is "prohibited".
                                     "runtime.device-busy"});

}  // namespace

bool calls_for_drain(const Finding& found) {
  if (found.is_fault_of_node()) return true;
  return found.severity == Severity::error && found.action == Action::fix_config &&
         found.subject.mode.value_or(Mode::host) == Mode::host && has(broken_set_up, found.code);
}

bool may_pass_after_boot(const Finding& found) { return !found.is_fault_of_node(); }

}  // namespace gpuvet
