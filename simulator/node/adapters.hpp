// A simulated node's network adapters. There is one beside each GPU, and it has that GPU's position.
#pragma once

#include <filesystem>
#include <string>

#include "simulator/node/state.hpp"

namespace gpuvet::simulator {

/// As on real nodes, the names are not in PCI order.
std::string adapter_name(const State& state, int position);
std::string adapter_address(const State& state, int position);

bool is_port_active(const State& state, int position);
int port_gbps(const State& state, int position);
/// In bytes a second.
double adapter_rate(const State& state, int position);
bool has_gpudirect(const State& state);

/// Writes the files of sysfs that a fault can change while the node runs.
void write_changing_files(const State& state, const std::filesystem::path& root, int position);

}  // namespace gpuvet::simulator
