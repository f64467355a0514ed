#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/node/inventory.hpp"

namespace gpuvet {

enum class Connection : std::uint8_t { nvswitch, nvlink, pcie };

Connection connection_between(const Gpu& one, const Gpu& other, const Inventory& inventory);

/// "NVSwitch", "direct NVLink", "PCIe".
std::string_view format_as(Connection connection);

std::vector<NvLink> active_links(const NvmlDevice& device);
bool has_switch_link(const NvmlDevice& device);
bool has_nvswitch(const Inventory& inventory);

/// Why these GPUs cannot exchange data at all, if that is so.
std::optional<std::string> why_no_peers(const std::vector<Gpu>& gpus);

}  // namespace gpuvet
