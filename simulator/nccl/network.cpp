#include "simulator/nccl/network.hpp"

#include <sstream>

#include "simulator/nccl/log.hpp"
#include "simulator/node/adapters.hpp"

namespace gpuvet::simulator {
namespace {

/// NCCL_IB_HCA is a list of prefixes, each with an optional port. "^" asks for all others, and "=" for whole
/// names.
bool is_selected_adapter(const std::string& name) {
  auto list = nccl_setting("NCCL_IB_HCA");
  const bool excludes = list.starts_with('^');
  const bool is_exact = list.erase(0, excludes ? 1 : 0).starts_with('=');
  std::istringstream entries{list.substr(is_exact ? 1 : 0)};
  for (std::string entry; std::getline(entries, entry, ',');) {
    const auto wanted = entry.substr(0, entry.find(':'));
    if (is_exact ? name == wanted : name.starts_with(wanted)) return !excludes;
  }
  return excludes || list.empty();
}

}  // namespace

std::vector<int> usable_adapters(const State& state, Mode mode) {
  std::vector<int> adapters;
  if (!state.has_adapters() || state.has(FaultKind::rdma_missing, {.mode = mode}) ||
      nccl_setting("NCCL_IB_DISABLE") == "1" || nccl_setting("NCCL_NET") == "Socket")
    return adapters;
  for (int position = 0; position < state.gpu_count; ++position) {
    if (is_port_active(state, position) && is_selected_adapter(adapter_name(state, position)))
      adapters.push_back(position);
  }
  return adapters;
}

void log_network(const State& state, const std::vector<int>& adapters) {
  if (adapters.empty()) {
    log_warning("misc/ibvwrap.cc:190 (wrap_ibv_alloc_pd)", "lib wrapper not initialized.");
    return log_info("INIT", "Using network Socket");
  }
  std::string list;
  for (int index = 0; const int position : adapters)
    list += " [" + std::to_string(index++) + "]" + adapter_name(state, position) +
            (state.network == Network::roce ? ":1/RoCE" : ":1/IB");
  log_info("INIT", "NET/IB : Using" + list + " [RO]; OOB lo:127.0.0.1<0>");
  log_info("INIT", "Using network IB");
}

}  // namespace gpuvet::simulator
