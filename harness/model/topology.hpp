// How the GPUs of a snapshot are connected to each other.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/model/snapshot.hpp"

namespace gpuvet {

enum class Connection : std::uint8_t { nvswitch, nvlink, pcie };

Connection connection_between(const Gpu& one, const Gpu& other, const Snapshot& snapshot);

/// "NVSwitch", "direct NVLink", "PCIe".
std::string_view format_as(Connection connection);

/// Whether NVLink joins each of them to each other one.
bool is_all_nvlink(const std::vector<Gpu>& gpus, const Snapshot& snapshot);

/// These name a path so that those with one name should be equally fast; see Conditions::topology.
std::string path_to_host(const Gpu& gpu, const Snapshot& snapshot);
std::string path_among(const std::vector<Gpu>& gpus, const Snapshot& snapshot);

/// Why these GPUs cannot exchange data at all, if that is so.
std::optional<std::string> why_no_peers(const std::vector<Gpu>& gpus);

}  // namespace gpuvet
