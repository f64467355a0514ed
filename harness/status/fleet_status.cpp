#include "harness/status/fleet_status.hpp"

#include "harness/accept/journal.hpp"
#include "harness/accept/maintenance.hpp"
#include "harness/base/calendar.hpp"
#include "harness/base/hostlist.hpp"
#include "harness/base/text.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/hooks/hook_state.hpp"
#include "harness/record/drain_reason.hpp"
#include "harness/record/record_files.hpp"
#include "harness/record/remember.hpp"
#include "harness/report/files.hpp"
#include "harness/report/read.hpp"
#include "harness/results/history.hpp"

namespace gpuvet {
namespace {

/// By node.
struct KnownRecords {
  /// As `accept` and the health check keep them. They know of drains and resumes.
  std::multimap<std::string, NodeRecord> kept;
  /// Made by playing reports in the order of their times.
  std::multimap<std::string, NodeRecord> replayed;
  std::vector<std::string> unread;
};

/// Tells whether the folder's journal says all that its reports do.
bool read_kept_records(const fs::path& folder, KnownRecords& known) {
  bool is_complete = false;
  for (const auto& file : list_folder(folder).value_or(std::vector<fs::path>{})) {
    const auto name = file.filename().string();
    try {
      if (name.starts_with("health") && name.ends_with(".json")) {
        auto record = hook_state_from(read_record_file(file)).record;
        // These are read from the reason.
        std::erase_if(record.faults, [](const Fault& fault) { return fault.is_quoted() && fault.is_named; });
        known.kept.emplace(record.node, record);
        is_complete = true;
      }
      if (name != journal_file_name) continue;
      const auto journal = read_journal(file);
      // A node has a record of its own once this release has looked at it.
      is_complete = !journal.records.empty() && !has(journal.jobs, false, [&](const auto& job) {
        const auto record = journal.records.find(job.first);
        const auto test = journal.tests.find(job.first);
        const bool is_pair = contains(job.first, "+");
        return is_pair || (record != journal.records.end() && record->second.known_since != 0 &&
                           test != journal.tests.end() && test->second.learned_job == job.second);
      });
      known.kept.insert(journal.records.begin(), journal.records.end());
    } catch (const std::exception& error) {
      known.unread.push_back(fmt::format("{}: {:.200}", file.string(), error.what()));
    }
  }
  return is_complete;
}

bool has_passed_in_a_pair(const fs::path& folder, const std::string& node) {
  const auto fleet = report_if_readable<Fleet>(folder / json_file_name);
  const auto* result = fleet ? find_by(fleet->nodes, node, &NodeResult::node) : nullptr;
  if (result == nullptr || result->verdict != Status::pass) return false;
  return has(fleet->pairs, true, [&](const PairTrial& trial) {
    return trial.status == Status::pass && (trial.one == node || trial.other == node);
  });
}

/// A record knows only the runs of its own folder, and a retest has another.
void close_by_later_runs(NodeRecord& record, const std::vector<std::string>& folders) {
  for (const auto& folder : folders) {
    if (record.faults.empty()) return;
    const auto report = report_if_readable<Report>(folder_of_node(folder, record.node) / json_file_name);
    if (!report || report->simulated.has_value() != record.is_simulated) continue;
    const auto time = seconds_since_epoch(report->started).value_or(0);
    if (time > std::time(nullptr) + seconds_per_day) continue;
    auto after = record;
    // Another folder's run may be narrower, so only the fault's own check counts.
    for (auto& fault : after.faults) {
      if (std::exchange(fault.awaits_pass, false)) fault.is_confirmed = true;
    }
    learn(after, look_of(*report), time);
    if (has(after.faults, true, &Fault::needs_pair) && has_passed_in_a_pair(folder, record.node))
      learn(after, {.verdict = Status::pass, .is_of_pair = true}, time);
    const auto has_passed = [&](const Fault& fault) {
      return fault.last_seen < time && !fault.check.empty() &&
             !has(after.faults, true, [&](const Fault& other) { return is_same_trouble(fault, other); });
    };
    close_faults(record, has_passed, time, "passed");
  }
}

KnownRecords records_in(const std::vector<std::string>& folders, Interruption& interruption) {
  KnownRecords known;
  bool needs_reports = false;
  for (const auto& folder : folders) {
    if (!path_exists(folder)) throw UsageError{fmt::format("there is no folder '{}'", folder)};
    if (read_kept_records(folder, known)) continue;
    needs_reports = true;
    for (const auto& entry : list_folder(folder).value_or(std::vector<fs::path>{}))
      read_kept_records(entry, known);
  }
  if (folders.size() > 1) {
    for (auto& [node, record] : known.kept) close_by_later_runs(record, folders);
  }
  if (!needs_reports) return known;
  auto past = read_history(folders, {}, interruption, [](std::size_t, std::size_t) {});
  append(known.unread, past.history.unread);
  for (auto& record : past.records) known.replayed.emplace(record.node, record);
  if (past.records.empty() && known.kept.empty() && known.unread.empty())
    throw UsageError{"there is no report of a run in these folders"};
  return known;
}

bool has_passed_burn_in_since(const NodeRecord& record, const Fault& fault) {
  return fault.burn_in_seconds > 0 && record.burn_in_passed >= fault.burn_in_seconds &&
         record.burn_in_ended > fault.last_seen;
}

bool has_dealt_with(const NodeRecord& record, const Fault& fault) {
  if (has_passed_burn_in_since(record, fault)) return true;
  const auto was_resumed = [&](const Fault& open) {
    return open.awaits_pass && is_same_trouble(open, fault) && open.last_seen >= fault.last_seen;
  };
  if (has(record.faults, true, was_resumed)) return true;
  return has(record.closed, true, [&](const ClosedFault& closed) {
    const bool is_of_part = closed.part == fault.part.id || closed.part == fault.part.label;
    return closed.code == fault.code && is_of_part && closed.time >= fault.last_seen;
  });
}

void add_faults_of_reason(const std::string& reason, NodeStatus& status) {
  for (const auto& text : parse_drain_reason(reason).texts) {
    for (const auto& code : text.codes) {
      if (!has(status.faults, code, &Fault::code))
        status.faults.push_back({.code = code, .message = text.text, .needs_load = text.needs_load});
    }
  }
}

NodeStatus status_of_node(const SlurmNode& node, KnownRecords& known, const std::string& today) {
  NodeStatus status{node};
  const auto add = [&](const Fault& fault) {
    auto& unwaived = fault.awaits_pass && status.takes_jobs() ? status.resumed : status.faults;
    auto& list = fault.is_waived(today) ? status.waived : unwaived;
    if (!has(list, true, [&](const Fault& other) { return is_same_trouble(fault, other); }))
      list.push_back(fault);
  };
  std::vector<const NodeRecord*> kept;
  for (auto [entry, end] = known.kept.equal_range(node.name); entry != end; ++entry) {
    auto& record = entry->second;
    note_slurms_view(record, node, std::time(nullptr), false);
    status.last_load_test = std::max(status.last_load_test, record.last_test_under_load);
    kept.push_back(&record);
  }
  for (const auto* record : kept) {
    for (const auto& fault : record->faults) {
      // The burn-in may have had a folder of its own.
      if (!has(kept, true, [&](const NodeRecord* other) {
            return other != record && has_passed_burn_in_since(*other, fault);
          }))
        add(fault);
    }
  }
  for (auto [entry, end] = known.replayed.equal_range(node.name); entry != end; ++entry) {
    for (const auto& fault : entry->second.faults) {
      if (!has(kept, true, [&](const NodeRecord* record) { return has_dealt_with(*record, fault); }))
        add(fault);
    }
    status.last_load_test = std::max(status.last_load_test, entry->second.last_test_under_load);
  }
  // Slurm 24.11 shows the reason a while after the resume.
  if (node.is_out_of_service()) add_faults_of_reason(node.reason, status);
  // The node is resumed only for a test, or that command was killed.
  for (const auto* record : kept) add_faults_of_reason(record->reason_before_test.value_or(""), status);
  return status;
}

}  // namespace

FleetStatus fleet_status(const std::vector<std::string>& folders, NodeControl& slurm,
                         Interruption& interruption) {
  auto known = records_in(folders, interruption);
  FleetStatus status{.has_folders = !folders.empty(), .unread = known.unread};
  const auto today = local_day();
  for (const auto& [name, node] : slurm.nodes("")) status.nodes.push_back(status_of_node(node, known, today));
  std::ranges::sort(status.nodes, precedes_by_number,
                    [](const NodeStatus& one) -> const std::string& { return one.node.name; });
  return status;
}

void name_reservations(FleetStatus& status, ReservationControl& slurm) {
  if (!has(status.nodes, true, [](const NodeStatus& one) { return one.node.is("MAINTENANCE"); })) return;
  std::map<std::string, std::string> names;
  try {
    names = reservations_by_node(slurm);
  } catch (const SlurmError&) {
    return;  // PrivateData may hide them. The nodes' states are still right.
  }
  for (auto& one : status.nodes) one.reservation = names[one.node.name];
}

}  // namespace gpuvet
