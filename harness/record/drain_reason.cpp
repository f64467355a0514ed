#include "harness/record/drain_reason.hpp"

#include <fmt/ranges.h>

#include "harness/base/pattern.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/check_name.hpp"
#include "harness/model/duration.hpp"
#include "harness/record/look.hpp"

namespace gpuvet {
namespace {

constexpr std::string_view load_note = "(it shows only under load;";
constexpr std::string_view pair_note = "(it shows only between nodes;";
constexpr std::string_view reboot_note = " : reboot issued";
constexpr std::string_view hold_note = " : held through a reboot";
constexpr std::size_t drains_that_hold = 3;

/// A message may quote any program, and must not pass for a part of the format.
std::string harmless_in_reason(const std::string& message) {
  auto text = printable(fmt::format("{:.400}", message));
  std::ranges::replace_if(text, [](char letter) { return letter == '"' || letter == '\''; }, '`');
  for (const std::string_view mark :
       {own_reason_mark, std::string_view{"more: "}, std::string_view{"checks: "}}) {
    for (auto place = text.find(mark); place != std::string::npos; place = text.find(mark))
      text.erase(place + mark.size() - 2, 1);
  }
  return trim(text);
}

std::optional<ReasonText> parse_reason_text(const std::string& text) {
  static const RE2 first_code{R"(^gpuvet: (?:SIMULATED )?([a-z]+\.[\w.-]+):)"};
  static const RE2 more_codes{R"(\(and \d+ more: ([\w.,\- ]+)\))"};
  std::string code;
  if (!RE2::PartialMatch(text, first_code, &code)) return std::nullopt;
  ReasonText parsed{text, {code}, contains(text, load_note), contains(text, pair_note)};
  if (std::string list; RE2::PartialMatch(text, more_codes, &list))
    append(parsed.codes, mapped(split(list, ','), trim));
  parsed.codes = distinct(parsed.codes);

  parsed.files = {.profile = contains(text, " --profile FILE"), .site = contains(text, " --site FILE")};
  static const RE2 burn_in{R"(.*--burn-in (\w+)\))"};
  if (std::string length; RE2::PartialMatch(text, burn_in, &length))
    parsed.burn_in_seconds = parse_duration(length).value_or(any_burn_in);
  if (has(parsed.codes, codes::hardware_node_failed.code))
    parsed.burn_in_seconds = std::max(parsed.burn_in_seconds, any_burn_in);
  static const RE2 checks{R"(\(checks: ([^()]+)\))"};
  if (std::string list; RE2::PartialMatch(text, checks, &list)) {
    for (const auto& entry : split(list, ',')) {
      const auto words = split(trim(entry), ' ');
      parsed.checks.emplace_back(words.size() == 3 ? words.back() : "host", words.front());
    }
  }
  return parsed;
}

}  // namespace

bool can_be_retested_by_check(const Fault& fault) {
  static const RE2 plain_name{R"([\w.-]+)"};
  const auto family = family_of(fault.check);
  // Only a health check has these two.
  if (family == "runtime.compute_mode" || family == "teardown.memory_free") return false;
  return RE2::FullMatch(family, plain_name) && !fault.needs_pair && fault.burn_in_seconds == 0 &&
         !has(check_names::of_the_health_check, family) && !(fault.is_from_hook && fault.needs_load);
}

std::string describe_faults(const std::vector<Fault>& faults, bool is_simulated) {
  std::vector<Fault> others;
  for (const auto& fault : faults) {
    const auto is_it = [&](const Fault& other) { return is_same_trouble(fault, other); };
    if (!is_it(faults.front()) && !has(others, true, is_it)) others.push_back(fault);
  }
  auto text = fmt::format("{}{}{}: {}", own_reason_mark, is_simulated ? "SIMULATED " : "",
                          faults.front().code, harmless_in_reason(faults.front().message));
  if (!others.empty())
    text += fmt::format(" (and {} more: {})", others.size(),
                        fmt::join(distinct(mapped(others, &Fault::code)), ", "));
  return text;
}

std::string checks_note_for(const std::vector<Fault>& faults) {
  const auto checks = mapped(filtered(faults, can_be_retested_by_check), [](const Fault& fault) {
    return family_of(fault.check) + (fault.mode == "host" ? "" : " in " + fault.mode);
  });
  return checks.empty() ? "" : fmt::format(" (checks: {})", fmt::join(distinct(checks), ", "));
}

bool names_fault(const ReasonText& text, const Fault& fault) {
  if (!has(text.codes, fault.code) || fault.burn_in_seconds > text.burn_in_seconds) return false;
  if ((fault.needs_pair && !text.needs_pair) || (fault.needs_load && !text.needs_load && !text.needs_pair))
    return false;
  // A text of an earlier release names no check.
  if (can_be_retested_by_check(fault) && !text.checks.empty() &&
      !has(text.checks, std::pair{fault.mode, family_of(fault.check)}))
    return false;
  // Only the first fault has a message, which names its part.
  return fault.code != text.codes.front() || contains(text.text, fault.part.label) ||
         contains(text.text, " more: ");
}

std::string retest_note_for(const std::vector<Fault>& faults, const RetestFiles& files, std::size_t drains) {
  std::int64_t seconds = 0;
  for (const auto& fault : faults) seconds = std::max(seconds, fault.burn_in_seconds);
  auto options = files.as_options();
  if (seconds > 0)
    options += " --burn-in " + (seconds > any_burn_in ? describe_duration(seconds) : "DURATION");
  if (has(faults, true, &Fault::needs_pair))
    return fmt::format(" {} test it with gpuvet retest --pairs{})", pair_note, options);
  if (has(faults, true, &Fault::needs_load) || seconds > 0)
    return fmt::format(" {} test it with gpuvet retest{})", load_note, options);
  if (drains < drains_that_hold) return {};
  return fmt::format(" (drained {} times in 7 days; test it with gpuvet retest)", drains);
}

DrainReason parse_drain_reason(const std::string& reason) {
  DrainReason parsed;
  std::vector<std::string> others;
  const auto separator = fmt::format("; {}", own_reason_mark);
  for (std::size_t start = 0; start < reason.size();) {
    const auto end = std::min(reason.find(separator, start), reason.size());
    const auto piece = reason.substr(start, end - start);
    if (const auto text = parse_reason_text(piece)) {
      parsed.texts.push_back(*text);
    } else {
      others.push_back(piece);
    }
    start = end + 2;
  }
  parsed.words_of_others = fmt::to_string(fmt::join(others, "; "));
  return parsed;
}

std::string without_text(std::string reason, const std::string& text) {
  const auto place = text.empty() ? std::string::npos : reason.find(text);
  if (place == std::string::npos) return reason;
  // Someone may have written after our text, too.
  const auto start = place >= 2 && reason.substr(place - 2, 2) == "; " ? place - 2 : place;
  reason = trim(reason.erase(start, place + text.size() - start));
  return reason.starts_with("; ") ? reason.substr(2) : reason;
}

std::string reason_with(const std::string& reason, const std::string& own_text, const std::string& replaced) {
  auto rest = without_text(reason, replaced);
  if (rest.empty()) return own_text;
  return contains(rest, own_text) ? rest : rest + "; " + own_text;
}

std::string without_notes_of_reboot(std::string reason) {
  for (const auto note : {reboot_note, hold_note}) {
    for (auto place = reason.find(note); place != std::string::npos; place = reason.find(note))
      reason.erase(place, note.size());
  }
  return reason;
}

std::string with_note_of_hold(const std::string& reason) { return reason + std::string{hold_note}; }

bool is_held_through_reboot(const SlurmNode& node) {
  return node.is("FAIL") && contains(node.reason, hold_note);
}

bool is_drained_or_held(const SlurmNode& node) { return node.is("DRAIN") || is_held_through_reboot(node); }

std::vector<Fault> faults_quoted_from(const std::string& reason) {
  static const RE2 up_to_note{R"(^(gpuvet: [^:]*: (.*?)\([^()]*(?:with|run) gpuvet retest[^()]*\)))"};
  std::vector<Fault> faults;
  for (const auto& text : parse_drain_reason(reason).texts) {
    // No health check can close it, as with a fault that shows only under load.
    Fault fault{.code = text.codes.front(), .calls_for_drain = true, .needs_load = true};
    if (!RE2::PartialMatch(text.text, up_to_note, &fault.quoted_text, &fault.message)) continue;
    fault.message = trim(fault.message);
    faults.push_back(fault);
  }
  return faults;
}

bool asks_as_much(const std::string& text, const std::string& other_text) {
  const auto one = parse_reason_text(text);
  const auto other = parse_reason_text(other_text);
  if (!one || !other) return false;
  const auto includes = [](const auto& list, const auto& parts) {
    return std::ranges::all_of(parts, [&](const auto& part) { return has(list, part); });
  };
  return includes(one->codes, other->codes) && includes(one->checks, other->checks) &&
         one->files.includes(other->files) && one->burn_in_seconds >= other->burn_in_seconds &&
         (one->needs_pair || !other->needs_pair) && (one->needs_load || !other->needs_load);
}

bool is_reason_of_failed_script(const std::string& reason) {
  static const RE2 form{R"((?:Prolog|Epilog) error(?: \([^()]*\))?)"};
  return RE2::FullMatch(without_notes_of_reboot(reason), form);
}

}  // namespace gpuvet
