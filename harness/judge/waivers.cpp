#include "harness/judge/waivers.hpp"

#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/judge/verdict.hpp"

namespace gpuvet {
namespace {

bool names_subject(const Waiver& waiver, const Subject& subject) {
  const auto fields = waivable_fields_of(subject);
  return std::ranges::all_of(
      waiver.subject, [&](const auto& entry) { return to_lower(fields.at(entry.first)) == entry.second; });
}

bool covers(const Waiver& waiver, const Finding& found) {
  if (waiver.code != found.code) return false;
  if (names_subject(waiver, found.subject)) return true;
  if (!found.subject.peer || has_direction(found)) return false;
  auto from_other_end = found.subject;
  std::swap(from_other_end.gpu, from_other_end.peer);
  // The two ends of a link have different numbers for it.
  from_other_end.link.reset();
  return names_subject(waiver, from_other_end);
}

}  // namespace

std::map<std::string, std::string> waivable_fields_of(const Subject& subject) {
  const auto text = [](const auto& value) { return value ? fmt::to_string(*value) : ""; };
  const auto gpu = subject.gpu.value_or(Gpu{});
  const auto peer = subject.peer.value_or(Gpu{});
  const auto part = subject.part.value_or(Part{});
  return {{"gpu", text(gpu.position)},
          {"label", gpu.label},
          {"uuid", gpu.uuid},
          {"mig_uuid", gpu.mig_uuid},
          {"serial", gpu.serial},
          {"pci", subject.part ? part.pci : gpu.pci},
          {"peer", text(peer.position)},
          {"peer_uuid", peer.uuid},
          {"peer_pci", peer.pci},
          {"part", part.kind},
          {"adapter", part.kind == "adapter" ? part.label : ""},
          {"device", part.kind == "device" ? part.label : ""},
          {"check", part.kind == "check" ? part.label : ""},
          {"part_id", part.id},
          {"port", text(subject.port)},
          {"link", text(subject.link)},
          {"sm", text(subject.sm)},
          {"rank", text(subject.rank)},
          {"mode", text(subject.mode)}};
}

bool waive(Finding& found, const std::vector<Waiver>& waivers, const std::string& today) {
  const auto covering = filtered(waivers, [&](const Waiver& waiver) { return covers(waiver, found); });
  if (found.severity != Severity::error || covering.empty()) return false;
  const auto last = std::ranges::max(covering, {}, &Waiver::until);
  if (last.until < today) {
    found.message += fmt::format("; its waiver ({}) ended on {}", last.reason, last.until);
    return false;
  }
  found.severity = Severity::warning;
  found.waived = last.reason;
  found.waived_until = last.until;
  return true;
}

void waive(CheckResult& check, const std::vector<Waiver>& waivers, const std::string& today) {
  if (check.status != Status::fail) return;
  const Finding* waived = nullptr;
  for (auto& found : check.findings) {
    found.subject.mode = check.mode;
    if (waive(found, waivers, today)) waived = &found;
  }
  if (waived == nullptr) return;
  if (const auto* left = find_by(check.findings, Severity::error, &Finding::severity)) {
    check.reason = left->message;
    return;
  }
  check.status = Status::skip;
  check.reason = fmt::format("{}: {}", describe_waiver(*waived), waived->message);
}

}  // namespace gpuvet
