// Where a GPU sits in the PCI tree, read from sysfs.
#pragma once
#include <optional>
#include <string>
#include "harness/model/gpu.hpp"
#include "harness/model/host_paths.hpp"
#include "harness/model/snapshot.hpp"

namespace gpuvet {

std::optional<int> numa_node_of(const Gpu& gpu, const HostPaths& paths);

/// Pairs whose paths have the same name should be equally fast; see Conditions::topology.
std::string path_between(const Gpu& one, const Gpu& other, const Snapshot& snapshot, const HostPaths& paths);

}  // namespace gpuvet
