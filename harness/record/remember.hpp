// How a node's record changes. These are pure functions.
//
// A fault is open from the look that finds it. It closes in three ways only: the check that found it passes
// on that part or on its replacement; someone resumes the node while its drain reason names the fault; or the
// site withdraws the rule that found it, and the node passes without. A fault that shows only under load
// needs a pass under load. "Cannot tell", a narrower run and a reboot close nothing. A waiver covers a fault
// and leaves it open.
//
// A health check also quotes the texts with which other commands have drained its node. So their faults
// outlive a reason that is replaced.
//
// `scontrol reboot` can resume a node too. So for a health check a resume that comes with a boot closes
// nothing, unless it has seen the node still drained after that boot. `accept` looks too seldom to know who
// resumed a node, or what its reason said by then. In its records a resume keeps the fault from draining, and
// closes it once the node has passed a test.
//
// A fault that a burn-in found needs a whole burn-in in place of the pass. A node that went down must be
// resumed before it can have one, so a resume leaves `hardware.node-failed` open, and only keeps it from
// draining again.
#pragma once

#include <functional>

#include "harness/model/site_rules.hpp"
#include "harness/platform/slurm/records.hpp"
#include "harness/record/look.hpp"

namespace gpuvet {

void learn(NodeRecord& record, const Look& look, std::int64_t time);

void forget_pass(NodeRecord& record);

/// A pass counts only within its boot.
void note_boot(NodeRecord& record, const std::string& boot);

/// Changes whenever the rules or the profile do, and when a waiver ends. Empty if there are none.
std::string fingerprint_of(NodeRules rules, const std::string& profile, const std::string& today);

/// Applies changed rules to the open faults.
void review_faults(NodeRecord& record, const std::string& fingerprint, std::vector<Waiver> waivers,
                   const std::string& today);

/// Learns what became of our last change, and what others have done to the node. For a health check, a node
/// that is resumed within a maintenance reservation has not returned yet: someone may be testing it.
void note_slurms_view(NodeRecord& record, const SlurmNode& node, std::int64_t now, bool is_hook);

/// The node is being tested, and returns only if it passes what this reason asks for.
void note_reason_to_answer(NodeRecord& record, const std::string& reason);

/// For a health check's record. A fault that was seen again stays. So does one that the drain reason names:
/// it closes with the resume.
void note_pass_of_retest(NodeRecord& record, const std::vector<Fault>& cleared, std::int64_t time);

/// Closes the faults that `is_closed` picks, and notes how.
void close_faults(NodeRecord& record, const std::function<bool(const Fault&)>& is_closed, std::int64_t time,
                  const std::string& how);

}  // namespace gpuvet
