// Which nodes an acceptance run will test, and with which jobs. Making a plan changes nothing.
#pragma once

#include <set>

#include "harness/accept/burn_in_schedule.hpp"
#include "harness/accept/job_window.hpp"
#include "harness/jobs/job_script.hpp"
#include "harness/model/fleet.hpp"
#include "harness/platform/slurm/reservation_control.hpp"
#include "harness/platform/slurm/topology.hpp"
#include "harness/record/decide.hpp"

namespace gpuvet {

inline constexpr int minutes_for_pair = 10;

struct AcceptOptions {
  /// A hostlist. If empty, the whole of the site's partition.
  std::string nodes;
  Site site;
  /// It is from --site, and not the hooks' file by default.
  bool names_site_file = false;
  /// For each node's `gpuvet run`.
  std::vector<std::string> run_options;
  /// Those of them that the jobs between nodes take.
  std::vector<std::string> pair_options;
  /// The text of the file of --profile.
  std::string profile;
  /// Otherwise each node must have as many as Slurm says.
  bool has_expected_count = false;
  bool uses_containers = false;
  fs::path out;
  std::string reservation;
  /// For `retest`: it makes the reservation, tests every node anew, and deletes the reservation.
  bool is_retest = false;
  bool tries_pairs = false;
  /// The pairs are then its first stage.
  bool tests_fabric = false;
  std::optional<std::uint64_t> seed;
  bool resumes = false;
  bool releases_passed = false;
  bool drains_failed = false;
  bool retries_failed = false;
  std::optional<int> older_than_days;
  int minutes = 20;
  WindowLimits limits;
  BurnInOptions burn_in;

  /// It goes round a cluster that is in service.
  [[nodiscard]] bool patrols() const { return limits.takes_only_idle || older_than_days.has_value(); }
};

struct AcceptancePlan {
  AcceptOptions options;
  std::int64_t reservation_start = 0;
  /// Idle ones first, so that busy ones do not fill the window.
  std::vector<SlurmNode> to_test;
  /// Those of them that need a new job. The others have one, or its result.
  std::set<std::string> due;
  /// The nodes that get their verdict without a job.
  std::vector<NodeResult> not_to_test;
  /// The nodes that are in the reservation of --reservation.
  std::set<std::string> reserved;
  /// Someone has drained them since their test began. --resume-into-reservation leaves them as they are.
  std::set<std::string> drained_anew;
  /// Busy nodes that are so long overdue that a patrol leaves a job in the queue for them.
  std::vector<SlurmNode> to_queue;
  /// Such jobs whose nodes have left service.
  std::vector<std::string> to_cancel;
  /// Nodes of the reservation that have no GPU. With nothing to test, they are resumed and released as asked.
  std::vector<SlurmNode> without_gpus;
  /// As Slurm counts them, for every named node that has some.
  std::map<std::string, int> gpus_by_node;
  /// These two only with --fabric.
  SlurmTopology topology;
  std::uint64_t seed_of_groups = 0;
  /// What the folder holds from earlier commands.
  std::map<std::string, NodeResult> earlier;
  /// What was asked for and cannot be done.
  std::vector<std::string> troubles;
  BurnInSchedule burn_in;
  /// In seconds, for each node that the burn-in is to load.
  std::map<std::string, std::int64_t> load_to_come;

  [[nodiscard]] bool may_resume(const SlurmNode& node) const;
  [[nodiscard]] Terms terms_for(const std::string& node) const;
  /// For one node, or between several.
  [[nodiscard]] JobScript script_for(const std::vector<SlurmNode>& nodes, const fs::path& folder,
                                     const std::vector<std::string>& more_options = {}) const;
};

std::vector<std::string> common_partitions_of(const std::vector<SlurmNode>& nodes);

/// The result of a node that --idle has to leave for another time.
NodeResult postponed(const std::string& node, const std::string& why);

/// It brings the journal's records up to date, and does not save them. Throws UsageError and SlurmError.
/// `slurm` is asked only for the topology, the time limits of a burn-in, and a patrol's waiting jobs.
AcceptancePlan plan_acceptance(AcceptOptions options, Journal& journal, const SlurmNodes& known,
                               ReservationControl& reservations, const Slurm& slurm);

/// Throws UsageError where Slurm hides them from this user.
SlurmNodes all_nodes(const Slurm& slurm);

std::string render_plan(const AcceptancePlan& plan);

}  // namespace gpuvet
