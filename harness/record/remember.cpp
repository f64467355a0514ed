#include "harness/record/remember.hpp"

#include <zlib.h>

#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/judge/waivers.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/check_name.hpp"

namespace gpuvet {
namespace {

constexpr std::size_t most_closed_faults_kept = 50;
constexpr std::size_t most_sightings_kept = 20;

std::size_t count_of_kind(const std::vector<KnownPart>& parts, const std::string& kind) {
  return filtered(parts, [&](const KnownPart& part) { return part.kind == kind; }).size();
}

const KnownPart* same_part_in(const std::vector<KnownPart>& parts, const KnownPart& part) {
  return find_by(parts, true, [&](const KnownPart& other) { return is_same_part(part, other); });
}

/// The GPU itself, wherever it is now, or else its replacement. Null if neither is there.
const KnownPart* gpu_now(const KnownPart& gpu, const NodeRecord& record, const Look& look) {
  if (const auto* same = same_part_in(look.parts, gpu)) return same;
  if (count_of_kind(look.parts, "gpu") < count_of_kind(record.parts, "gpu")) return nullptr;
  if (const auto* in_its_slot = find_by(look.parts, gpu.pci, &KnownPart::pci)) return in_its_slot;
  return find_by(look.parts, true, [&](const KnownPart& other) {
    return other.kind == "gpu" && same_part_in(record.parts, other) == nullptr;
  });
}

bool names_part(const std::string& check, const std::string& label) {
  const auto slash = check.find('/');
  return slash != std::string::npos && contains("_" + check.substr(slash + 1) + "_", "_" + label + "_");
}

/// Of the check that found a fault, on the GPUs that have these labels now. Nothing if the look lacks it.
std::optional<bool> outcome_of_finder(const Fault& fault, const std::vector<std::string>& labels,
                                      const Look& look) {
  const bool has_moved = !labels.empty() && labels.front() != fault.part.label;
  const bool has_peer_moved = labels.size() > 1 && labels.back() != fault.peer.label;
  const auto same_name = look.checks->find({fault.mode, fault.check});
  const bool is_of_gpu = !labels.empty() && names_part(fault.check, fault.part.label);
  if (same_name != look.checks->end() && (!is_of_gpu || (!has_moved && !has_peer_moved)))
    return same_name->second;
  if (!is_of_gpu) return std::nullopt;

  const bool is_of_two = labels.size() > 1 && names_part(fault.check, fault.peer.label);
  std::optional<bool> outcome;
  for (const auto& [key, has_passed] : *look.checks) {
    const auto& [mode, name] = key;
    if (mode != fault.mode || family_of(name) != family_of(fault.check)) continue;
    if (names_part(name, labels.front()) && (!is_of_two || names_part(name, labels.back())))
      outcome = outcome.value_or(true) && has_passed;
  }
  return outcome;
}

/// A check that stood for the GPUs of a node whose driver showed none has no part in its name.
bool has_whole_family_passed(const Fault& fault, const Look& look) {
  bool has_any = false;
  for (const auto& [key, has_passed] : *look.checks) {
    if (key.first != fault.mode || family_of(key.second) != fault.check) continue;
    if (!has_passed) return false;
    has_any = true;
  }
  return has_any;
}

bool is_closed_by(const Look& look, const Fault& fault, const NodeRecord& record) {
  if (fault.is_quoted()) return false;
  const bool has_passed = look.verdict == Status::pass;
  if (fault.burn_in_seconds > 0 || look.burn_in_seconds > 0)
    return has_passed && fault.burn_in_seconds > 0 && look.burn_in_seconds >= fault.burn_in_seconds;
  if (fault.needs_pair || look.is_of_pair) return fault.needs_pair && look.is_of_pair && has_passed;
  if (fault.is_from_hook && look.has_clean_record) return true;
  if (fault.needs_load && !look.is_under_load) return false;

  std::vector<std::string> labels;
  for (const auto* part : {&fault.part, &fault.peer}) {
    if (part->kind != "gpu") continue;
    const auto* present = gpu_now(*part, record, look);
    if (present == nullptr) return false;
    labels.push_back(present->label);
  }
  // No run has the checks by which a health check sees what happened under a job.
  if (fault.check.empty() || (fault.needs_load && fault.is_from_hook)) return has_passed;
  if (const auto outcome = outcome_of_finder(fault, labels, look))
    return *outcome || (has_passed && !fault.calls_for_drain);
  if (has_passed && has_whole_family_passed(fault, look)) return true;
  // The site has withdrawn its rule. A node that was drained for it waits until someone asks for a test.
  return has_passed && !fault.is_confirmed && !(fault.is_named && look.is_of_hook);
}

void open_fault(NodeRecord& record, Fault fault, std::int64_t time) {
  if (const auto* known = same_part_in(record.parts, fault.part); known != nullptr && fault.part.id.empty()) {
    fault.part.id = known->id;
    fault.part.serial = known->serial;
  }
  auto* earlier = find_by(record.faults, true, [&](const Fault& other) {
    return is_same_trouble(fault, other) && fault.mode == other.mode &&
           family_of(fault.check) == family_of(other.check);
  });
  fault.last_seen = time;
  fault.first_seen = earlier == nullptr ? time : earlier->first_seen;
  fault.is_named = fault.is_in_change = false;
  if (fault.burn_in_seconds > 0) record.burn_in_passed = 0;
  // A waived fault shows in every round of a burn-in that passes.
  if (earlier != nullptr && fault.waived.empty())
    fault.burn_in_seconds = std::max(fault.burn_in_seconds, earlier->burn_in_seconds);
  if (earlier == nullptr) {
    record.faults.push_back(fault);
  } else {
    fault.seen_again = earlier->seen_again;
    fault.was_named = earlier->was_named;
    // A hook sees it again every few minutes.
    if (!fault.is_from_hook && time != earlier->last_seen) fault.seen_again.push_back(time);
    if (fault.seen_again.size() > most_sightings_kept) fault.seen_again.erase(fault.seen_again.begin());
    *earlier = fault;
  }
}

/// For the faults that this look has closed.
void note_replacements(NodeRecord& record, const Look& look, std::int64_t time) {
  for (auto& closed : record.closed) {
    if (closed.time != time || closed.where.kind != "gpu" || closed.where.id.empty()) continue;
    const auto* present = gpu_now(closed.where, record, look);
    if (present != nullptr && !is_same_part(*present, closed.where)) closed.replacement = *present;
  }
}

/// A part that is gone stays in the list until the node has as many of its kind again.
void note_parts(NodeRecord& record, const Look& look) {
  auto parts = look.parts;
  for (const auto& known : record.parts) {
    const bool is_short = count_of_kind(parts, known.kind) < count_of_kind(record.parts, known.kind);
    if (is_short && same_part_in(look.parts, known) == nullptr) parts.push_back(known);
  }
  record.parts = parts;
}

bool follows_from_site_rules(const Fault& fault) {
  return follows_from_site_file(fault) || is_loss_of_speed(fault);
}

}  // namespace

void close_faults(NodeRecord& record, const std::function<bool(const Fault&)>& is_closed, std::int64_t time,
                  const std::string& how) {
  std::vector<Fault> still_open;
  for (const auto& fault : record.faults) {
    if (is_closed(fault)) {
      record.closed.push_back({fault.code, fault.part.id.empty() ? fault.part.label : fault.part.id, time,
                               how, fault.message, fault.part, fault.first_seen, fault.seen_again});
    } else {
      still_open.push_back(fault);
    }
  }
  record.faults = still_open;
  while (record.closed.size() > most_closed_faults_kept) record.closed.erase(record.closed.begin());
}

void learn(NodeRecord& record, const Look& look, std::int64_t time) {
  const auto is_closed = [&](const Fault& fault) {
    const auto is_it = [&](const Fault& seen) { return is_same_trouble(fault, seen); };
    return !has(look.faults, true, is_it) && is_closed_by(look, fault, record);
  };
  if (!record.faults.empty()) {
    if (look.verdict == Status::pass) close_faults(record, &Fault::awaits_pass, time, "resumed");
    close_faults(record, is_closed, time, "passed");
    note_replacements(record, look, time);
  }
  for (const auto& fault : look.faults) open_fault(record, fault, time);
  if (look.burn_in_seconds > 0) {
    record.owes_burn_in = false;
    record.burn_in_passed = look.burn_in_seconds;
    record.burn_in_ended = time;
    return;
  }
  if (look.is_of_pair) {
    if (look.verdict != Status::inconclusive) record.owes_pair = false;
    return;
  }

  note_parts(record, look);
  if (look.verdict != Status::pass) forget_pass(record);
  if (look.verdict == Status::inconclusive) return;
  const bool has_passed = look.verdict == Status::pass;
  if (record.last_test && record.last_test->rules != look.rules) record.passes_in_a_row = 0;
  if (has_passed) record.passes_in_a_row = std::min(record.passes_in_a_row, 1000) + 1;
  record.last_test = {time, has_passed, look.is_under_load, look.rules, look.reservation_start};
  if (look.is_under_load) record.last_test_under_load = time;
}

void forget_pass(NodeRecord& record) {
  record.passes_in_a_row = 0;
  if (record.last_test && record.last_test->has_passed) record.last_test.reset();
}

void note_pass_of_retest(NodeRecord& record, const std::vector<Fault>& cleared, std::int64_t time) {
  for (auto& fault : record.faults) {
    const auto is_it = [&](const Fault& other) {
      return is_same_trouble(fault, other) && fault.check == other.check &&
             fault.last_seen == other.last_seen;
    };
    if (!has(cleared, true, is_it)) continue;
    if (fault.is_quoted() && !fault.is_named) {
      // The retest has been told of it only now, and may yet fail in a job between nodes or a burn-in.
      fault.is_named = true;
    } else {
      fault.has_passed_retest = true;
    }
  }
  const auto is_cleared = [](const Fault& fault) { return fault.has_passed_retest && !fault.is_named; };
  close_faults(record, is_cleared, time, "passed");
}

void note_boot(NodeRecord& record, const std::string& boot) {
  if (std::exchange(record.boot, boot) != boot) forget_pass(record);
}

std::string fingerprint_of(NodeRules rules, const std::string& profile, const std::string& today) {
  std::erase_if(rules.waivers, [&](const Waiver& waiver) { return waiver.until < today; });
  const Message as_json = rules;
  if (as_json == Message(NodeRules{}) && profile.empty()) return {};
  const auto text = as_json.dump(-1, ' ', false, Message::error_handler_t::replace) + profile;
  return fmt::format("{:08x}", crc32_z(0, reinterpret_cast<const Bytef*>(text.data()), text.size()));
}

void review_faults(NodeRecord& record, const std::string& fingerprint, std::vector<Waiver> waivers,
                   const std::string& today) {
  if (std::exchange(record.rules, fingerprint) == fingerprint) return;
  if (has(record.faults, codes::hardware_gpu_missing.code, &Fault::code)) distrust_positions(waivers);
  for (auto& fault : record.faults) {
    if (fault.is_quoted()) continue;
    auto found = finding_of(fault);
    waive(found, waivers, today);
    fault.waived = found.waived;
    fault.waived_until = found.waived_until;
    if (follows_from_site_rules(fault)) fault.is_confirmed = false;
  }
}

}  // namespace gpuvet
