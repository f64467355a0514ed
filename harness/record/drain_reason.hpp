// Writes and reads gpuvet's drain reasons. They are all that its commands share across a cluster, so their
// form is a format. A reason has others' words first, and then gpuvet's texts, each after "; ":
//
//   gpuvet: [SIMULATED ]CODE: MESSAGE[ (and N more: CODE, CODE)][ (checks: CHECK, CHECK in MODE)][ (NOTE)]
#pragma once

#include "harness/platform/slurm/records.hpp"
#include "harness/record/node_record.hpp"

namespace gpuvet {

inline constexpr std::string_view own_reason_mark = "gpuvet: ";

/// One line. It has no quotation marks, since scontrol and NHC would read them.
std::string describe_faults(const std::vector<Fault>& faults, bool is_simulated = false);

/// Whether a node's own run has the check that found the fault, and its pass would close the fault.
bool can_be_retested_by_check(const Fault& fault);

/// Names the checks that found the faults, for a retest to run. Empty if no run has them.
std::string checks_note_for(const std::vector<Fault>& faults);

/// It stands in place of faults that the reason names already.
inline constexpr const char* text_of_failed_retest =
    "gpuvet: found again (after the repair, run gpuvet retest)";

/// The files that a retest must be given.
struct RetestFiles {
  bool profile = false;
  bool site = false;

  [[nodiscard]] bool includes(const RetestFiles& other) const {
    return (profile || !other.profile) && (site || !other.site);
  }
  /// Each has a blank before it. No path is told, since every user can read a reason.
  [[nodiscard]] std::string as_options() const {
    return std::string{profile ? " --profile FILE" : ""} + (site ? " --site FILE" : "");
  }
};

/// The note for a node that no health check will resume, or nothing. `drains` counts this one already.
std::string retest_note_for(const std::vector<Fault>& faults, const RetestFiles& files, std::size_t drains);

struct ReasonText {
  std::string text;
  /// The first is the one for which the node was drained.
  std::vector<std::string> codes;
  bool needs_load = false;
  bool needs_pair = false;
  std::int64_t burn_in_seconds = 0;
  RetestFiles files;
  /// Each a mode, and a check's name without its part. The reasons of earlier releases have none.
  std::vector<std::pair<std::string, std::string>> checks;
};

/// Whether the text says all that a retest must know of this fault.
bool names_fault(const ReasonText& text, const Fault& fault);

struct DrainReason {
  std::string words_of_others;
  std::vector<ReasonText> texts;
};

DrainReason parse_drain_reason(const std::string& reason);

std::string without_text(std::string reason, const std::string& text);

/// Adds our text in place of `replaced`, and keeps all other words.
std::string reason_with(const std::string& reason, const std::string& own_text, const std::string& replaced);

/// `scontrol reboot` adds a note, and so does a hold. They stay after the boot, and are nobody's words.
std::string without_notes_of_reboot(std::string reason);
std::string with_note_of_hold(const std::string& reason);

/// A health check has marked it as failing, so that a reboot does not resume it.
bool is_held_through_reboot(const SlurmNode& node);
bool is_drained_or_held(const SlurmNode& node);

/// A fault for each text that asks for a retest, without the words that others have written after it.
std::vector<Fault> faults_quoted_from(const std::string& reason);

/// Whether a retest that answers the one text answers the other too.
bool asks_as_much(const std::string& text, const std::string& other_text);

/// What Slurm writes when a prolog or an epilog fails, with nobody's words added.
bool is_reason_of_failed_script(const std::string& reason);

}  // namespace gpuvet
