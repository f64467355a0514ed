#include "harness/judge/transfers.hpp"
#include <functional>
#include "harness/base/text.hpp"
#include "harness/judge/holders.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/thresholds.hpp"

namespace gpuvet {
namespace {

/// A waiver for the SM must not make a pass of these words.
std::string unclear_words_beside_wrong_sm(const Gpu& gpu) {
  return fmt::format(
      "sound SMs found wrong words too; a wrong SM of {} may have written them, or the memory or a link is "
      "faulty",
      gpu.label);
}

Judgement judge_miscomputing_sms(const Gpu& gpu, const Comparison& checked) {
  Judgement verdict;
  const auto fail = [&](std::optional<int> sm, const std::string& who) {
    auto found = finding(codes::hardware_compute,
                         "{} of {} worked out a wrong word while it checked a pattern", who, gpu.label);
    found.subject.sm = sm;
    found.subject.unit = "int32";
    verdict.fail(found.on(gpu));
  };
  if (checked.checking_sms > 1 && std::ssize(checked.miscomputing_sms) == checked.checking_sms) {
    fail(std::nullopt, "every SM");
    return verdict;
  }
  for (const int sm : checked.miscomputing_sms) fail(sm, fmt::format("SM {}", sm));
  if (checked.reporting_sms.size() > checked.miscomputing_sms.size())
    verdict.cannot_tell(unclear_words_beside_wrong_sm(gpu));
  return verdict;
}

}  // namespace

Judgement judge_memory_taken(const Gpu& gpu, const MemoryTestResult& test, bool shares_host_memory,
                             const std::function<std::vector<GpuProcess>()>& find_holders) {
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
  return verdict.add_problem(Problem::inconclusive(finding(codes::runtime_device_busy, message).on(gpu)));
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
  if (!pass.miscomputing_sms.empty()) return verdict.add(judge_miscomputing_sms(gpu, pass));

  auto found = finding(codes::hardware_memory,
                       "{} of {}'s words were wrong; address {:#x} (offset {:#x} of the tested "
                       "memory) gave {:#018x}, not {:#018x}; the seed was {}",
                       pass.mismatched, gpu.label, test.first_bad_address,
                       pass.first_index * sizeof(std::uint64_t), pass.actual, pass.expected, seed);
  if (pass.reporting_sms.empty()) return verdict.fail(found.on(gpu));
  const int reader = pass.reporting_sms.front();
  // Each SM reads all over the memory, so bad cells would not keep to one.
  if (pass.reporting_sms.size() == 1 && pass.checking_sms > 1 && pass.mismatched >= 3 &&
      test.second_read == pass.expected) {
    found =
        finding(codes::hardware_compute, "only SM {} read wrong words, and the memory held the right one: {}",
                reader, found.message);
    found.subject.sm = reader;
  }
  auto text = fmt::format("SM {} read that word, and the host expects the same word as it did", reader);
  if (test.second_read) text += fmt::format("; the host then read {:#018x} there", *test.second_read);
  return verdict.fail(found.on(gpu).quoting({.file = "the memory test", .text = text}));
}

Judgement judge_device_copy(const Gpu& gpu, const Comparison& copied) {
  Judgement verdict;
  if (copied.mismatched == 0) return verdict;
  if (!copied.miscomputing_sms.empty()) return judge_miscomputing_sms(gpu, copied);
  return verdict.fail(
      finding(codes::hardware_memory, "a copy within {}: {}", gpu.label, copied.describe("word")).on(gpu));
}

Judgement judge_host_copy(const Gpu& gpu, const std::string& direction, const Comparison& copied) {
  Judgement verdict;
  if (copied.mismatched == 0) return verdict;
  if (!copied.miscomputing_sms.empty()) return judge_miscomputing_sms(gpu, copied);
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
  if (!transfer.arrived.miscomputing_sms.empty()) return judge_miscomputing_sms(peer, transfer.arrived);
  if (!transfer.sent.miscomputing_sms.empty())
    return judge_miscomputing_sms(gpu, transfer.sent).cannot_tell(unclear_words_beside_wrong_sm(gpu));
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
