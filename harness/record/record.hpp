#pragma once

#include <nlohmann/json.hpp>

#include "harness/node/host_paths.hpp"
#include "harness/process/signals.hpp"

namespace gpuvet {

/// Tries, on the first owned GPU, what the documentation leaves open. "behaviour" holds what any machine of
/// this kind should repeat, "figures" what varies, and "problems" what did not work. Stops early on a signal.
/// Throws if there is no idle GPU.
nlohmann::json record_driver(const HostPaths& paths, const std::string& our_nccl, Interruption& interruption);

}  // namespace gpuvet
