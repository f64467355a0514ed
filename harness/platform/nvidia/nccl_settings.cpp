#include "harness/platform/nvidia/nccl_settings.hpp"

#include <sys/mman.h>

#include <net/if.h>
#include <cstdlib>
#include <memory>

#include "harness/base/environment.hpp"
#include "harness/base/text.hpp"

namespace gpuvet {
namespace {

constexpr std::size_t log_limit = std::size_t{1} << 20U;

void set_all(const Environment& settings) {
  for (const auto& [name, value] : settings) setenv(name.c_str(), value.c_str(), 1);
}

}  // namespace

NcclSettings::NcclSettings(int rank, bool shares_gpu, bool spans_nodes)
    : log_{checked(memfd_create("nccl-log", MFD_CLOEXEC), "memfd_create")} {
  for (const auto& [name, value] : current_environment()) {
    // NCCL_CUMEM_* only choose an allocator, and some sites' NCCL does not start without them.
    if (!spans_nodes && name.starts_with("NCCL_") && !name.starts_with("NCCL_CUMEM_")) unsetenv(name.c_str());
  }
  set_all({{"NCCL_DEBUG", "INFO"},
           {"NCCL_DEBUG_SUBSYS", "INIT,GRAPH"},
           {"NCCL_DEBUG_FILE", log_path()},
           {"NCCL_COMM_BLOCKING", "0"},

           {"NCCL_RAS_ENABLE", "0"}});
  if (!spans_nodes) set_all({{"NCCL_SOCKET_IFNAME", "lo"}});
  if (!shares_gpu) return;
  // With a host id each, NCCL takes the ranks for different nodes and lets them have the same GPU.
  set_all({{"NCCL_HOSTID", "rank" + std::to_string(rank)},
           {"NCCL_NET", "Socket"},
           {"NCCL_NET_PLUGIN", "none"},
           {"NCCL_P2P_DISABLE", "1"},
           {"NCCL_SHM_DISABLE", "1"},
           {"NCCL_IB_DISABLE", "1"},
           {"NCCL_NVLS_ENABLE", "0"},
           {"NCCL_MNNVL_ENABLE", "0"},
           {"NCCL_MAX_CTAS", "2"}});
}

Environment with_conf_file(Environment variables) {
  if (!variables.contains("NCCL_CONF_FILE")) return variables;
  for (const auto& line : split(read_file(variables.at("NCCL_CONF_FILE"), log_limit).value_or(""), '\n')) {
    if (const auto sign = line.find('='); sign != std::string::npos)
      variables.try_emplace(line.substr(0, sign), trim(line.substr(sign + 1)));
  }
  return variables;
}

std::vector<std::string> network_interfaces() {
  const std::unique_ptr<struct if_nameindex, void (*)(struct if_nameindex*)> list{if_nameindex(),
                                                                                  if_freenameindex};
  std::vector<std::string> names;
  for (const auto* entry = list.get(); entry != nullptr && entry->if_name != nullptr; ++entry)
    names.emplace_back(entry->if_name);
  return names;
}

std::string NcclSettings::log() const { return read_file(log_path(), log_limit).value_or(""); }

}  // namespace gpuvet
