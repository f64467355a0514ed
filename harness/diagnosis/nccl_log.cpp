#include "harness/diagnosis/nccl_log.hpp"

#include <array>

#include "harness/diagnosis/quote.hpp"
#include "harness/model/catalogue.hpp"

namespace gpuvet {
namespace {

const std::string nccl_source = "NCCL log";

std::optional<Transport> transport_in(const std::string& line) {
  if (contains(line, " via P2P/")) return Transport::peer_to_peer;
  if (contains(line, " via SHM/") || contains(line, " via direct shared memory"))
    return Transport::shared_memory;
  if (contains(line, " via NET/Socket")) return Transport::sockets;
  if (contains(line, " via NET/")) return Transport::network;
  return std::nullopt;
}

/// 3 for "3[1]", and for the "3[c1000]" of older versions.
std::optional<int> rank_in(const std::string& word) {
  return parse_integer<int>(word.substr(0, word.find('[')));
}

struct NcclRule {
  std::string_view phrase;
  std::string_view code;
  std::string_view message;
};

// Causes come before the socket errors that they bring about on other ranks.
constexpr auto nccl_rules = std::to_array<NcclRule>({
    {"driver version is insufficient", "nccl.library-unusable",
     "this NCCL was built for a newer CUDA than the driver supports"},
    {"API call is not supported in the installed CUDA driver", "nccl.library-unusable",
     "this NCCL needs a newer driver"},
    {"no kernel image is available", "nccl.library-unusable", "this NCCL has no code for this GPU"},
    {"named symbol not found", "nccl.library-unusable", "this NCCL has no code for this GPU"},
    {"invalid device function", "nccl.library-unusable", "this NCCL has no code for this GPU"},
    {"failed to extend /dev/shm", "nccl.shm-exhausted", "/dev/shm is too small or too full for NCCL"},
    {"Error while creating shared memory segment", "nccl.shm-exhausted",
     "NCCL cannot create a shared memory segment"},
    {"Duplicate GPU detected", "nccl.duplicate-gpu", "NCCL takes two ranks' GPUs for the same one"},
    {"Multiple Ranks are using the same GPU", "nccl.duplicate-gpu",
     "NCCL takes two ranks' GPUs for the same one"},
    {"Failed to bind NVLink SHARP", "driver.fabric-manager",
     "the NVSwitch fabric refused NCCL's multicast memory"},
    {"P2P is disabled between NVLINK connected GPUs", "peer.unavailable",
     "NCCL found no peer access between GPUs that NVLink connects"},
    {"failed with error Cannot allocate memory", "nccl.memlock-limit",
     "NCCL cannot register memory with the network adapter"},
    {"Cuda failure 'out of memory'", "runtime.out-of-memory", "NCCL cannot allocate its buffers"},
    {"Cuda failure 2 'out of memory'", "runtime.out-of-memory", "NCCL cannot allocate its buffers"},
    {"no socket interface found", "nccl.network",
     "NCCL finds no network interface that it may use; is it up?"},
    {"No route to host", "nccl.network", "NCCL has no route to another rank"},
    {"Network is unreachable", "nccl.network", "NCCL has no route to another rank"},
    {"Connection timed out", "nccl.network", "NCCL's connection to another rank timed out"},
});

}  // namespace

std::string_view format_as(Transport transport) {
  return std::array{"peer-to-peer", "shared memory", "sockets", "the network"}.at(
      static_cast<std::size_t>(transport));
}

std::vector<Channel> channels_in(const std::string& log) {
  std::vector<Channel> channels;
  int number = 0;
  for (const auto& line : split(log, '\n')) {
    ++number;
    const auto arrow = line.find(" -> ");
    const auto transport = transport_in(line);
    if (!contains(line, "Channel ") || arrow == std::string::npos || !transport) continue;
    const auto from = rank_in(split(line.substr(0, arrow), ' ').back());
    const auto to = rank_in(line.substr(arrow + 4));
    if (from && to) channels.push_back({*from, *to, *transport, {nccl_source, number, trim(line)}});
  }
  return channels;
}

std::optional<Evidence> planned_without_nvlink(const std::string& log) {
  // Pattern 4 is the ring, which every communicator has.
  auto ring = quote_line(nccl_source, log, {"Pattern 4, "});
  if (!ring || !contains(ring->text, ", type ")) return std::nullopt;
  return contains(ring->text, ", type NVL") || contains(ring->text, ", type NVB") ? std::nullopt : ring;
}

std::optional<Finding> diagnose_nccl_log(const std::string& log) {
  for (const auto& rule : nccl_rules) {
    if (const auto line = quote_line(nccl_source, log, {rule.phrase})) {
      return finding(rule.code, std::string{rule.message}).quoting(*line);
    }
  }
  return std::nullopt;
}

}  // namespace gpuvet
