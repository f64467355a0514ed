// A check's name is SUITE.CHECK, or SUITE.CHECK/PART.
#pragma once

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <string>
#include <vector>

namespace gpuvet {

/// The suites and checks that code outside suites/ refers to. A test holds them against the registered ones.
namespace check_names {
inline constexpr const char* visibility = "visibility";
inline constexpr const char* container = "container";
inline constexpr const char* health = "health";
inline constexpr const char* peer = "peer";
inline constexpr const char* nccl = "nccl";
inline constexpr const char* container_launch = "container.launch";
inline constexpr const char* driver_fabric = "driver.fabric";
inline constexpr const char* health_ecc = "health.ecc";
inline constexpr const char* health_rows = "health.rows";
inline constexpr const char* health_reset = "health.reset";
inline constexpr const char* requirements = "host.requirements";
inline constexpr const char* runtime_kernel = "runtime.kernel";
inline constexpr const char* memory_addresses = "memory.addresses";
inline constexpr const char* compute_integer = "compute.integer";
inline constexpr const char* compute_tensor = "compute.tensor";
inline constexpr const char* compute_sustained = "compute.sustained";
inline constexpr const char* network_verbs = "network.verbs";
inline constexpr const char* peer_integrity = "peer.integrity";
inline constexpr const char* peer_bandwidth = "peer.bandwidth";
inline constexpr const char* nccl_bandwidth = "nccl.bandwidth";
inline constexpr const char* nccl_between_nodes = "nccl.between_nodes";
inline constexpr const char* nccl_fabric = "nccl.fabric";
inline constexpr const char* teardown_command = "teardown.command";
inline constexpr const char* teardown_leftovers = "teardown.leftovers";
inline constexpr const char* teardown_memory_free = "teardown.memory_free";
/// A glob for the checks that stop a job with a signal.
inline constexpr const char* teardown_signals = "teardown.sig*";
/// Those with Role::after_run.
inline constexpr std::array after_the_run{"health.counters", "health.xids", "health.after_run",
                                          "host.after_run", "network.after_run"};

// No run has these.
inline constexpr const char* log = "log";
inline constexpr const char* since_last_check = "health.since_last_check";
inline constexpr const char* inventory = "health.inventory";
/// It fails while the node's record has an open fault.
inline constexpr const char* record = "health.record";
inline constexpr const char* in_use = "health.in_use";
inline constexpr std::array of_the_health_check{since_last_check, inventory, record, in_use};
}  // namespace check_names

inline std::string suite_of(const std::string& name) { return name.substr(0, name.find('.')); }
inline std::string family_of(const std::string& name) { return name.substr(0, name.find('/')); }
inline std::string name_on_part(const std::string& family, const std::string& part) {
  return family + "/" + part;
}

/// A glob may stand for the whole name, for the name without its part, or for the suite.
inline bool glob_matches(const std::string& glob, const std::string& name) {
  return std::ranges::any_of(
      std::vector{name, family_of(name), suite_of(name)},
      [&](const std::string& form) { return fnmatch(glob.c_str(), form.c_str(), FNM_CASEFOLD) == 0; });
}

inline bool any_glob_matches(const std::vector<std::string>& globs, const std::string& name) {
  return std::ranges::any_of(globs, [&](const std::string& glob) { return glob_matches(glob, name); });
}

}  // namespace gpuvet
