// The list of all checks, in the order in which they run.
#pragma once
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>
#include "harness/run/check_spec.hpp"

namespace gpuvet {

class Check;

/// The one registered check that runs all commands of the site file.
inline constexpr const char* site_commands_family = "site.NAME";

struct RegisteredCheck {
  /// "peer.integrity".
  std::string family;
  CheckSpec spec;
  std::function<Check*()> make;

  /// The checks of one step run side by side, after all those of the steps before it.
  int step = 0;
  /// The families that it needs, directly or through others: under "" for the check, and under each variant's
  /// name.
  std::map<std::string, std::set<std::string>> all_needs;
};

/// Fills in the steps and the needs, and sorts by step, then by suite, then as the checks stand in their
/// file. Throws std::logic_error for a name that no check has, and for checks that wait for one another.
std::vector<RegisteredCheck> in_running_order(std::vector<RegisteredCheck> checks);

const std::vector<RegisteredCheck>& registered_checks();

/// Only before main().
bool register_check(RegisteredCheck check);

}  // namespace gpuvet
