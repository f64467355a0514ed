// What gpuvet remembers of one node between its runs. The hooks keep it on the node, and `accept` in its
// folder. Times are in seconds since 1970. Clocks jump, so no rule takes the order of two events from them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "harness/base/wire.hpp"

namespace gpuvet {

/// As the length of a burn-in in seconds: one of any length will do.
inline constexpr std::int64_t any_burn_in = 1;

struct KnownPart {
  /// "gpu", "adapter". Empty for the whole node.
  std::string kind;
  /// A UUID or a GUID, where the driver tells it.
  std::string id;
  std::string label;
  std::string pci;
  std::string serial;
  std::optional<int> position;
};
GPUVET_STORED(KnownPart, kind, id, label, pci, serial, position)

struct Fault {
  std::string code;
  std::string message;
  std::string action;
  std::string remedy;
  KnownPart part;
  KnownPart peer;
  std::optional<int> link;
  std::optional<int> port;
  /// These two as in a finding's subject.
  std::string requirement;
  std::optional<int> count;
  /// The check that found it, with its part's label. If it is empty, any pass closes the fault.
  std::string check;
  std::string mode = "host";
  std::int64_t first_seen = 0;
  std::int64_t last_seen = 0;
  /// The last few later tests that found it too.
  std::vector<std::int64_t> seen_again;

  /// In a health check's record: another command has drained the node with this text. It stands for all the
  /// faults that it names, and only a resume or a retest closes it.
  std::string quoted_text;

  bool calls_for_drain = false;
  bool needs_load = false;
  /// It shows only in a job between nodes.
  bool needs_pair = false;
  /// If it is not 0, only a whole burn-in of at least this length closes the fault.
  std::int64_t burn_in_seconds = 0;
  bool is_from_hook = false;
  /// False once the rule that found it has changed. It then stays open, but drains only if it is seen again.
  bool is_confirmed = true;
  /// The reason and the last day of a waiver that covers it.
  std::string waived;
  std::string waived_until;

  /// Since it was last seen, the node's drain reason has named it; or will, once the change is made.
  bool is_named = false;
  bool is_in_change = false;
  /// A reason has named it since the node was last in service, though it may have been replaced.
  bool was_named = false;
  /// Since it was last seen, the node has been out of service, and has not taken jobs again.
  bool awaits_return = false;
  /// In a health check's record: a retest has passed, and only the resume is still to come.
  bool has_passed_retest = false;
  /// In a folder's record: someone else has resumed the node, and it has not passed a test since.
  bool awaits_pass = false;

  [[nodiscard]] bool is_waived(const std::string& today) const { return waived_until >= today; }
  [[nodiscard]] bool is_quoted() const { return !quoted_text.empty(); }
};
GPUVET_STORED(Fault, code, message, action, remedy, part, peer, link, port, requirement, count, check, mode,
              first_seen, last_seen, calls_for_drain, needs_load, needs_pair, is_from_hook, is_confirmed,
              waived, waived_until, is_named, is_in_change, seen_again, burn_in_seconds, awaits_return,
              has_passed_retest, awaits_pass, quoted_text, was_named)

struct ClosedFault {
  std::string code;
  std::string part;
  std::int64_t time = 0;
  /// "passed", "resumed" or "reported".
  std::string how;
  /// The records of earlier releases lack the rest.
  std::string message;
  KnownPart where;
  std::int64_t first_seen = 0;
  std::vector<std::int64_t> seen_again;
  /// The GPU that passed in its place, if that is another one.
  std::optional<KnownPart> replacement;
};
GPUVET_STORED(ClosedFault, code, part, time, how, message, where, first_seen, seen_again, replacement)

/// A look that passed or failed, and what it was judged by.
struct LastTest {
  std::int64_t time = 0;
  bool has_passed = false;
  bool is_under_load = false;
  /// The fingerprint of the site's rules and profile.
  std::string rules;
  /// The start of the reservation in which it ran, or 0. The reports of 0.1.0 do not tell.
  std::optional<std::int64_t> reservation_start;
};
GPUVET_STORED(LastTest, time, has_passed, is_under_load, rules, reservation_start)

struct Drain {
  /// As Slurm shows it.
  std::string reason;
  /// The part of it that this record's owner wrote.
  std::string own_text;
  /// Changes when the faults do, but not with a count in a message.
  std::string summary;
  std::int64_t time = 0;
  /// No health check may lift it.
  bool waits_for_retest = false;
  /// Slurm made it, since our prolog or epilog failed.
  bool is_slurms = false;
  /// It takes the node out of service, and the drains have not been counted since.
  bool is_provisional = false;
};
GPUVET_STORED(Drain, reason, own_text, summary, time, waits_for_retest, is_slurms, is_provisional)

struct NodeRecord {
  std::string node;
  bool is_simulated = false;
  /// The kernel's id of the boot, where it is known.
  std::string boot;
  /// When Slurm last said that it had booted.
  std::int64_t booted = 0;
  /// The last boot in which a health check saw it drained, with no reboot about to resume it.
  std::string boot_seen_drained;
  /// Without accounting, Slurm 23.11 to 24.11 leave the reason on a resumed node until a job starts there.
  std::string stale_reason;
  /// The fingerprint of the rules by which the faults were last reviewed.
  std::string rules;
  std::int64_t known_since = 0;
  std::vector<KnownPart> parts;
  std::vector<Fault> faults;
  /// The last few.
  std::vector<ClosedFault> closed;

  /// Unset after a look that could not tell, unless the one before had failed.
  std::optional<LastTest> last_test;
  int passes_in_a_row = 0;
  std::int64_t last_test_under_load = 0;
  /// A job between nodes was asked for, and has not passed yet.
  bool owes_pair = false;
  /// The same for a burn-in.
  bool owes_burn_in = false;
  /// The length in seconds of the last whole burn-in that it passed, and when that ended.
  std::int64_t burn_in_passed = 0;
  std::int64_t burn_in_ended = 0;

  /// Ours, as long as Slurm shows it.
  std::optional<Drain> drain;
  /// When we drained it, within the last seven days.
  std::vector<std::int64_t> drain_times;
  /// These two are written down before Slurm is asked.
  std::optional<Drain> drain_to_make;
  bool is_to_undrain = false;
  /// Set while it is resumed only for a test: the reason for which it had been drained.
  std::optional<std::string> reason_before_test;
};
GPUVET_STORED(NodeRecord, node, is_simulated, boot, booted, rules, known_since, parts, faults, closed,
              last_test, passes_in_a_row, last_test_under_load, owes_pair, drain, drain_times, drain_to_make,
              is_to_undrain, reason_before_test, owes_burn_in, burn_in_passed, burn_in_ended,
              boot_seen_drained, stale_reason)

}  // namespace gpuvet
