#include "harness/experiments/peer_transfers.hpp"
#include <fmt/format.h>
#include <algorithm>
#include "harness/experiments/exercises.hpp"

namespace gpuvet {
namespace {

/// Queues a kernel on `device`, which owns one of the two buffers and reaches the other as a peer.
void copy_by_kernel(const Device& device, const DeviceBuffer& source, const DeviceBuffer& target) {
  using kernels::Wide;
  device.launch(kernels::CopyWides{target.as<Wide>(), source.as<Wide>(), source.size() / sizeof(Wide)});
  device.synchronize();
}

}  // namespace

bool enable_peer_access(const Device& one, const Device& other) {
  if (!one.can_access(other) || !other.can_access(one)) return false;
  one.enable_access_to(other);
  other.enable_access_to(one);
  return true;
}

std::vector<PeerTransfer> send_patterns(PeerEnd from, PeerEnd to, std::uint64_t seed,
                                        const std::function<void(Activity)>& announce) {
  constexpr std::size_t at_most = std::size_t{64} << 20U;
  const DeviceBuffer source{from.device, std::min(share_of_free_memory(from.device, 128, at_most),
                                                  share_of_free_memory(to.device, 128, at_most))};
  const DeviceBuffer target{to.device, source.size()};

  std::vector<PeerTransfer> transfers;
  // A write can be dropped while its call succeeds. So the target starts as the pattern's complement, and its
  // own GPU checks it.
  const auto send_by = [&](const char* method, const std::function<void()>& send) {
    const auto pattern = kernels::pattern_word(seed, transfers.size());
    announce({"writing a pattern", from.gpu});
    fill_with_pattern(source, pattern);
    announce({"writing a pattern", to.gpu});
    fill_with_complement(target, pattern);
    announce({fmt::format("sending to {} by {}", to.gpu.label, method), from.gpu, to.gpu});
    send();
    announce({"checking a pattern", to.gpu});
    auto& transfer = transfers.emplace_back(PeerTransfer{method, verify_on_owner(target, pattern)});
    if (transfer.arrived.mismatched == 0) return;
    announce({"checking a pattern", from.gpu});
    transfer.sent = verify_on_owner(source, pattern);
  };
  send_by("copy engine", [&] {
    source.copy_to(target);
    from.device.synchronize();
  });
  send_by("kernel stores", [&] { copy_by_kernel(from.device, source, target); });
  send_by("kernel loads", [&] { copy_by_kernel(to.device, source, target); });
  return transfers;
}

}  // namespace gpuvet
