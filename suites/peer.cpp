// Does data get from each GPU to each other one unharmed?
#include <functional>

#include "harness/experiments/copies.hpp"
#include "harness/experiments/exercises.hpp"
#include "harness/model/figures.hpp"
#include "harness/model/topology.hpp"
#include "harness/run/check.hpp"
#include "kernels/arguments.hpp"
#include "suites/timing.hpp"

namespace gpuvet {
namespace {

/// Queues a kernel on `device`, which owns one of the two buffers and reaches the other as a peer.
void copy_by_kernel(const Device& device, const DeviceBuffer& source, const DeviceBuffer& target) {
  using kernels::Wide;
  device.launch(kernels::CopyWides{target.as<Wide>(), source.as<Wide>(), source.size() / sizeof(Wide)});
  device.synchronize();
}

class Transfers : public TimedCheck {
 protected:
  /// Otherwise the check has skipped or failed.
  bool joins(const Device& from, const Device& to) {
    working_on({"enabling peer access to " + peer().label, gpu(), peer()});
    if (from.can_access(to) && to.can_access(from)) {
      from.enable_access_to(to);
      to.enable_access_to(from);
      return true;
    }
    if (connection() == Connection::pcie) {
      [] { GTEST_SKIP() << "these GPUs have no peer access over PCIe"; }();
    } else {
      fail(finding("peer.unavailable", fmt::format("{} and {} are joined by {}, but have no peer access",
                                                   gpu().label, peer().label, connection()))
               .between(gpu(), peer()));
    }
    return false;
  }

  [[nodiscard]] Connection connection() const { return connection_between(gpu(), peer(), host()); }

  void blame_link(const std::string& method, const Comparison& arrived) {
    fail(finding("peer.corruption", fmt::format("from {} to {} by {}: {}", gpu().label, peer().label, method,
                                                arrived.describe("word")))
             .between(gpu(), peer()));
  }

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
    blame_link(method, arrived);
  }

  std::uint64_t transfers_ = 0;
  std::uint64_t mismatched_ = 0;
};

// The copy engine falls back to host memory in silence, so kernels must store and load across the link too.
GPUVET_CHECK_F(Transfers, peer, integrity, .stage = Stage::peer, .scope = Scope::ordered_pair,
               .work = Work::on_gpus, .needs = sound_gpus_and({})) {
  if (const auto reason = why_no_peers(owned())) GTEST_SKIP() << *reason;
  const Device& from = open(gpu());
  const Device& to = open(peer());
  if (!joins(from, to)) return;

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
  note(fmt::format("{} bytes right, three ways, over {}", source.size(), connection()));
}

// Each figure is this direction's alone, so that a slow one does not blame the other.
GPUVET_CHECK_F(Transfers, peer, bandwidth, .stage = Stage::peer, .scope = Scope::ordered_pair,
               .work = Work::on_gpus, .level = Level::standard,
               .needs = sound_gpus_and({"health.pcie", "health.clocks", "peer.links", "peer.integrity"}),
               .timing = Timing::brief) {
  if (const auto reason = why_no_peers(owned())) GTEST_SKIP() << *reason;
  const Device& from = open(gpu());
  const Device& to = open(peer());
  if (!joins(from, to)) return;

  working_on({"timing copies to " + peer().label, gpu(), peer()});
  const Conditions path{path_between(gpu(), peer(), host(), situation().paths)};
  const DeviceCopy forth{from, to, connection() == Connection::pcie, seed()};
  const DeviceCopy back{to, from, connection() == Connection::pcie, ~seed()};
  const auto rival = back.work();
  Stopwatch stopwatch{from};
  for (const auto& [name, meanwhile] :
       {std::pair<const char*, const Workload*>{"peer_copy", nullptr}, {"peer_copy_both_ways", &rival}}) {
    forth.clear_target();
    measure(speed(name, stopwatch.rate_of(forth.work(), meanwhile), path));
    if (const auto arrived = forth.verify(); arrived.mismatched != 0)
      return blame_link("copy engine, at full speed", arrived);
  }
  note(fmt::format("{} bytes right", forth.target().size()));
}

}  // namespace
}  // namespace gpuvet
