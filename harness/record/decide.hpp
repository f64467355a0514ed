// The one pure function that says what a node's record calls for.
//
// A node is in service, drained by us, out of service for someone else's reason, or resumed only for a test.
// What must hold:
//  - A node with an open fault that calls for a drain is drained, or the limit holds that back and says so.
//  - A node returns only on a pass that is newer than its last fault, its boot, its rules and its
//  reservation.
//  - The end of a reboot returns no node that waits for a pass.
//  - Someone else's drain is never lifted unasked, and their words are never lost.
#pragma once

#include "harness/record/drain_limit.hpp"

namespace gpuvet {

/// What the caller may do, and what holds now.
struct Terms {
  std::int64_t now = 0;
  /// "2026-10-04", for the waivers.
  std::string today;
  /// The fingerprint of the rules and the profile.
  std::string rules;
  double max_drained_percent = 10;
  bool may_drain = false;
  /// A health check lifts its own drains, and leaves others' reasons as they are. `accept` lifts none, and
  /// adds its faults to any reason.
  bool is_hook = false;
  bool may_resume = false;

  /// The rest is for `accept`. If this is set, only a pass in that reservation counts.
  std::int64_t reservation_start = 0;
  std::optional<std::int64_t> seconds_until_due;
  bool retries_failed = false;
  /// The tests are judged by a file of --profile, or by another site file than the hooks'.
  bool has_own_profile = false;
  bool has_own_site_file = false;
  /// The tests are over, so a node that was resumed for one returns or is drained again.
  bool ends_tests = false;
  /// Something that is no fault keeps it from passing, such as being slower than identical nodes.
  bool has_objection = false;
};

enum class Step : std::uint8_t {
  nothing,
  /// Also to change the reason.
  drain,
  /// Slurm's reason names the faults already.
  keep_drain,
  held_back,
  /// A reboot is about to resume it, so it is marked as failing. The reason may get a text, as with `drain`.
  hold_through_reboot,
  /// It is drained with the reason that it had before its reboot. Slurm 22.05 would wipe that out at the next
  /// reboot, if it still had the note of this one.
  restore_after_reboot,
  /// Others drained at the same moment, and there are too many.
  undo_drain,
  resume,
  /// It was resumed for a test, and stays in service.
  end_test,
};

struct Decision {
  Step step = Step::nothing;
  /// For `drain` and `keep_drain`, and the steps of a reboot.
  Drain drain;
  /// Those that the reason names, or that are held back.
  std::vector<Fault> faults;
  /// For `held_back` and `undo_drain`.
  std::string why_no_room;
  /// It has no open fault, and a pass that counts.
  bool may_return = false;
  bool is_due = false;
};

/// Those that no waiver covers.
std::vector<Fault> open_faults(const NodeRecord& record, const std::string& today);
std::vector<Fault> faults_that_drain(const NodeRecord& record, const std::string& today);

/// Whether its last pass is still good for the node as it is now.
bool has_current_pass(const NodeRecord& record, const SlurmNode& node, const Terms& terms);

/// It is resumed for a test, its drain reason names a fault that shows only under load, and its last test
/// gave the GPUs no work. The reason may be another record's.
bool lacks_pass_under_load(const NodeRecord& record);

/// In seconds: the burn-in that the drain reason of a node that is resumed for a test asks for, or 0.
std::int64_t burn_in_that_reason_needs(const NodeRecord& record);

/// The record must have had note_slurms_view() with this view of the node.
Decision decide(const NodeRecord& record, const SlurmNode& node, const DrainCounts& counts,
                const Terms& terms);

}  // namespace gpuvet
