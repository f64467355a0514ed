#include "harness/judge/transfers.hpp"
#include <functional>
#include "harness/base/text.hpp"
#include "harness/judge/holders.hpp"
#include "harness/model/catalogue.hpp"

namespace gpuvet {

Judgement judge_memory_taken(const Gpu& gpu, const MemoryTestResult& test, bool shares_host_memory,
                             const std::function<std::vector<Holder>()>& find_holders) {
  constexpr double least_share_tested = 0.95;
  Judgement verdict;
  verdict.measure({.name = "tested_bytes", .value = static_cast<double>(test.tested_bytes), .unit = "B"});
  verdict.measure({.name = "free_bytes", .value = static_cast<double>(test.free_bytes), .unit = "B"});
  const bool is_enough =
      static_cast<double>(test.tested_bytes) >= least_share_tested * static_cast<double>(test.free_bytes) &&
      test.tested_bytes >= gpu.memory_bytes / 2;
  if (shares_host_memory ? test.tested_bytes != 0 : is_enough) return verdict;

  auto message = fmt::format("only {} of {}'s {} could be taken", mebibytes(test.tested_bytes), gpu.label,
                             mebibytes(gpu.memory_bytes));
  for (const auto& holder : find_holders()) {
    if (holder.uses_cuda && !is_service(holder)) message += "; " + describe(holder) + " holds it";
  }
  return verdict.report(Problem::inconclusive(finding(codes::runtime_device_busy, message).on(gpu)));
}

Judgement judge_memory_test(const Gpu& gpu, const MemoryTestResult& test, std::uint64_t seed) {
  Judgement verdict;
  verdict.measure({.name = "mismatched_words",
                   .value = static_cast<double>(test.mismatched_words),
                   .unit = "count",
                   .max = 0});
  if (test.mismatched_words == 0)
    return verdict.note(
        fmt::format("{} of the {} that were free", mebibytes(test.tested_bytes), mebibytes(test.free_bytes)));
  const auto& pass = test.first_bad_pass;
  return verdict.fail(finding(codes::hardware_memory,
                              "{} of {}'s words were wrong; address {:#x} (offset {:#x} of the tested "
                              "memory) gave {:#018x}, not {:#018x}; the seed was {}",
                              pass.mismatched, gpu.label, test.first_bad_address,
                              pass.first_index * sizeof(std::uint64_t), pass.actual, pass.expected, seed)
                          .on(gpu));
}

Judgement judge_device_copy(const Gpu& gpu, const Comparison& copied) {
  Judgement verdict;
  if (copied.mismatched == 0) return verdict;
  return verdict.fail(
      finding(codes::hardware_memory, "a copy within {}: {}", gpu.label, copied.describe("word")).on(gpu));
}

Judgement judge_host_copy(const Gpu& gpu, const std::string& direction, const Comparison& copied) {
  Judgement verdict;
  if (copied.mismatched == 0) return verdict;
  return verdict.fail(
      finding(codes::hardware_pcie, "{} of {}: {}", direction, gpu.label, copied.describe("word")).on(gpu));
}

Judgement judge_peer_access(const Gpu& gpu, const Gpu& peer, Connection connection, bool has_access) {
  Judgement verdict;
  if (has_access) return verdict;
  if (connection == Connection::pcie) return verdict.skip("these GPUs have no peer access over PCIe");
  return verdict.fail(finding(codes::peer_unavailable, "{} and {} are joined by {}, but have no peer access",
                              gpu.label, peer.label, connection)
                          .between(gpu, peer));
}

Judgement judge_peer_transfer(const Gpu& gpu, const Gpu& peer, const PeerTransfer& transfer) {
  Judgement verdict;
  if (transfer.arrived.mismatched == 0) return verdict;
  if (transfer.sent.mismatched != 0)
    return verdict.fail(finding(codes::hardware_memory, "{} spoiled its own copy: {}", gpu.label,
                                transfer.sent.describe("word"))
                            .on(gpu));
  return verdict.fail(finding(codes::peer_corruption, "from {} to {} by {}: {}", gpu.label, peer.label,
                              transfer.method, transfer.arrived.describe("word"))
                          .between(gpu, peer));
}

Judgement judge_peer_transfers(const Gpu& gpu, const Gpu& peer, Connection connection,
                               const std::vector<PeerTransfer>& transfers) {
  Judgement verdict;
  std::uint64_t mismatched = 0;
  for (const auto& transfer : transfers) {
    verdict.add(judge_peer_transfer(gpu, peer, transfer));
    mismatched += transfer.arrived.mismatched;
  }
  verdict.measure(
      {.name = "mismatched_words", .value = static_cast<double>(mismatched), .unit = "count", .max = 0});
  return verdict.note(fmt::format("{} bytes right, three ways, over {}",
                                  transfers.front().arrived.count * sizeof(std::uint64_t), connection));
}

}  // namespace gpuvet
