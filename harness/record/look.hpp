// What one run or one health check says of a node, in the terms of its record.
#pragma once

#include <map>
#include <memory>

#include "harness/model/report.hpp"
#include "harness/record/node_record.hpp"

namespace gpuvet {

/// By mode and name, whether a check passed.
using CheckOutcomes = std::map<std::pair<std::string, std::string>, bool>;

struct Look {
  Status verdict = Status::inconclusive;
  std::vector<KnownPart> parts;
  /// Shared, since a history holds many looks with the same outcomes.
  std::shared_ptr<const CheckOutcomes> checks = std::make_shared<CheckOutcomes>();
  std::vector<Fault> faults;
  bool is_under_load = false;
  /// It tested only the network between this node and another.
  bool is_of_pair = false;
  bool is_of_hook = false;
  /// It is a health check's stored report, and that check's own record had no open fault.
  bool has_clean_record = false;
  /// The fingerprint of the rules and the profile that judged it.
  std::string rules;
  std::optional<std::int64_t> reservation_start;
  /// If it is not 0, the look says only that a whole burn-in of that length has passed.
  std::int64_t burn_in_seconds = 0;
};

Look look_of(const Report& report);

/// The run of a retest passes the texts that the health check has quoted on to `accept`, as checks.
void add_quoted_texts(Report& report, const NodeRecord& record);
/// A text that the reason still had at the last health check counts only if the node was still drained.
/// Otherwise someone has overruled it since.
std::vector<std::string> texts_quoted_in(const Report& report, bool was_drained);

/// An error or a waived one. A job's own mistake says nothing about the node.
bool is_fault(const Finding& found);

Fault fault_of(const Finding& found);
/// An error, whether or not the fault is waived.
Finding finding_of(const Fault& fault);

bool follows_from_site_file(const Fault& fault);
/// A profile says what is slow.
bool is_loss_of_speed(const Fault& fault);

/// MIG instances are made anew at each boot, so the whole GPU counts.
KnownPart known_part_of(const Gpu& gpu);

/// By UUID or GUID where both have one. A GPU that has left the bus has only its address.
bool is_same_part(const KnownPart& one, const KnownPart& other);
/// The same code on the same part. The message does not count, since a count in it may rise.
bool is_same_trouble(const Fault& one, const Fault& other);

}  // namespace gpuvet
