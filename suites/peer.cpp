// Does data get from each GPU to each other one unharmed?
#include <functional>

#include "harness/check/check.hpp"
#include "harness/driver/exercises.hpp"
#include "harness/node/topology.hpp"
#include "kernels/arguments.hpp"

namespace gpuvet {
namespace {

/// Queues a kernel on `device`, which owns one of the two buffers and reaches the other as a peer.
void copy_by_kernel(const Device& device, const DeviceBuffer& source, const DeviceBuffer& target) {
  using kernels::Wide;
  device.launch(kernels::CopyWides{target.as<Wide>(), source.as<Wide>(), source.size() / sizeof(Wide)});
  device.synchronize();
}

class Transfers : public Check {
 protected:
  /// A write can be dropped while its call succeeds, so the target starts as the pattern's complement and
  /// its own GPU checks it.
  void verify(const std::string& method, const DeviceBuffer& source, const DeviceBuffer& target,
              const std::function<void()>& transfer) {
    const auto pattern = kernels::pattern_word(seed(), transfers_++);
    working_on({"writing a pattern", gpu()});
    fill_with_pattern(source, pattern);
    working_on({"writing a pattern", peer()});
    fill_with_complement(target, pattern);
    working_on({fmt::format("sending to {} by {}", peer().label, method), gpu(), peer()});
    transfer();
    working_on({"checking a pattern", peer()});
    const auto arrived = verify_on_owner(target, pattern);
    mismatched_ += arrived.mismatched;
    if (arrived.mismatched == 0) return;

    working_on({"checking a pattern", gpu()});
    if (const auto sent = verify_on_owner(source, pattern); sent.mismatched != 0) {
      return fail(finding("hardware.memory",
                          fmt::format("{} spoiled its own copy: {}", gpu().label, sent.describe("word")))
                      .on(gpu()));
    }
    fail(finding("peer.corruption", fmt::format("from {} to {} by {}: {}", gpu().label, peer().label, method,
                                                arrived.describe("word")))
             .between(gpu(), peer()));
  }

  std::uint64_t transfers_ = 0;
  std::uint64_t mismatched_ = 0;
};

// The copy engine falls back to host memory in silence, so kernels must store and load across the link too.
GPUVET_CHECK_F(Transfers, peer, integrity, .stage = Stage::peer, .scope = Scope::ordered_pair,
               .work = Work::on_gpus, .needs = {"memory", "compute"}) {
  if (const auto reason = why_no_peers(owned())) GTEST_SKIP() << *reason;
  working_on({"making a context", gpu()});
  const auto cuda = start_cuda({gpu().id(), peer().id()});
  const Device from{cuda, gpu().id()};
  working_on({"making a context", peer()});
  const Device to{cuda, peer().id()};

  working_on({"enabling peer access to " + peer().label, gpu(), peer()});
  const auto connection = connection_between(gpu(), peer(), host());
  if (!from.can_access(to) || !to.can_access(from)) {
    if (connection == Connection::pcie) GTEST_SKIP() << "these GPUs have no peer access over PCIe";
    return fail(finding("peer.unavailable", fmt::format("{} and {} are joined by {}, but have no peer access",
                                                        gpu().label, peer().label, connection))
                    .between(gpu(), peer()));
  }
  from.enable_access_to(to);
  to.enable_access_to(from);

  constexpr std::size_t at_most = std::size_t{64} << 20U;
  const DeviceBuffer source{
      from, std::min(share_of_free_memory(from, 128, at_most), share_of_free_memory(to, 128, at_most))};
  const DeviceBuffer target{to, source.size()};
  verify("copy engine", source, target, [&] {
    source.copy_to(target);
    from.synchronize();
  });
  verify("kernel stores", source, target, [&] { copy_by_kernel(from, source, target); });
  verify("kernel loads", source, target, [&] { copy_by_kernel(to, source, target); });

  measure({.name = "mismatched_words", .value = static_cast<double>(mismatched_), .unit = "count", .max = 0});
  note(fmt::format("{} bytes right, three ways, over {}", source.size(), connection));
}

}  // namespace
}  // namespace gpuvet
