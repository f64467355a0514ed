// What an acceptance run must remember to continue, or to undo what it did, after it was stopped or killed.
#pragma once

#include <map>
#include <set>

#include "harness/accept/burn_in_state.hpp"
#include "harness/base/descriptor.hpp"
#include "harness/base/files.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/record/node_record.hpp"

namespace gpuvet {

inline constexpr const char* journal_file_name = "acceptance.json";

/// Of a node's last job.
struct NodeTest {
  /// By our own clock.
  std::int64_t submitted = 0;
  /// The fingerprint of the rules and the profile at that time.
  std::string rules;
  std::int64_t reservation_start = 0;
  /// The last job whose result is in the node's record.
  std::string learned_job;
  /// A patrol has left it in the queue, for a busy node.
  bool is_left_queued = false;
};
GPUVET_STORED(NodeTest, submitted, rules, reservation_start, learned_job, is_left_queued)

/// Slurm moves a reservation's start when we change it, so we keep the start that we first saw.
struct SeenReservation {
  std::string name;
  std::int64_t starts = 0;
  std::int64_t ends = 0;
  /// By node, the drain reason that --resume-into-reservation was asked to lift. Empty if there was none.
  std::map<std::string, std::string> lifted_reasons;
};
GPUVET_STORED(SeenReservation, name, starts, ends, lifted_reasons)

struct JournalEntries {
  /// Part of each job's name, which tells our jobs from all others.
  std::string run;
  /// The checking options.
  std::vector<std::string> options;
  /// For each node or pair, its job, as long as that is in the queue or has given a result worth keeping.
  std::map<std::string, std::string> jobs;
  std::map<std::string, NodeTest> tests;
  std::map<std::string, NodeRecord> records;
  /// The nodes that passed, and that we took out of the reservation.
  std::set<std::string> released;
  /// The nodes that have a fault, and that the limit or a waiver that has now ended has kept in service.
  std::set<std::string> held_back;
  SeenReservation reservation;
  /// The one that has the flag FLEX from us, and the one that `retest` has made. Each is written down first.
  std::string flexible_reservation;
  std::string own_reservation;
  BurnInState burn_in;
};
GPUVET_STORED(JournalEntries, run, options, jobs, tests, records, released, reservation, flexible_reservation,
              own_reservation, burn_in, held_back)

/// From an `acceptance.json` of any release. Throws UsageError for a newer one, and std::exception for one
/// that is damaged.
JournalEntries read_journal(const fs::path& file);

/// Another command is at work in the folder.
class FolderInUse : public UsageError {
 public:
  using UsageError::UsageError;
};

class Journal : public JournalEntries {
 public:
  /// Reads the folder's journal, or starts one. With `writes`, it keeps other runs out of the folder, and
  /// sets a damaged journal aside. Throws UsageError if another run is there now, if the earlier run checked
  /// with other options, or if root is asked to obey a folder that others can change.
  Journal(fs::path folder, const std::vector<std::string>& checking_options, bool writes);

  /// The first call makes the folder. Throws std::system_error and UsageError.
  void save();

  [[nodiscard]] std::string job_name(const std::string& key) const { return "gpuvet-" + run + "-" + key; }

  /// A sentence, if a damaged journal was set aside.
  std::string damage;

 private:
  void lock();

  fs::path folder_;
  Descriptor lock_;
};

/// For root, throws UsageError if another user can change this file.
void require_trust_in(const fs::path& file);

}  // namespace gpuvet
