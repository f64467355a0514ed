// What `guard` decides: whose fault a failure is, and whether the job is requeued. Nothing here acts.
//
// These always hold:
//  - A node is named only on evidence about that node, and only if it is one of the job's.
//  - A program's own bug is never a node's fault, whatever else is found.
//  - A job is requeued only while it runs, only away from a named node, and at most three times.
//  - The exclusions only grow, and leave the job enough nodes to run on.
#pragma once

#include <map>

#include "harness/guard/own_job.hpp"
#include "harness/model/report.hpp"

namespace gpuvet {

inline constexpr int most_requeues = 3;

/// An error that the job would not meet on another node.
bool calls_for_another_node(const Finding& found);

/// All that is known of a failed check or a failed command.
struct FailureFacts {
  /// The job's.
  std::vector<std::string> nodes;
  /// What the check has proved against single nodes.
  std::map<std::string, std::vector<Finding>> faults;
  /// The all-reduce fails with these, and none of them can be named.
  std::vector<std::string> candidates;
  /// The check's other errors.
  std::vector<Finding> other_errors;
  /// What was seen while the command ran. Each names its node.
  std::vector<Finding> watched;
  /// From `explain`, for what the command has printed.
  std::optional<Report> log;
};

struct Blame {
  Owner owner = Owner::unknown;
  /// Only for Owner::node. It may be empty even then.
  std::vector<std::string> nodes;
  /// The code of the finding that decides, if one does.
  std::string code;
};

Blame assign_blame(const FailureFacts& facts);

struct RequeueFacts {
  struct Component {
    /// As scontrol takes it.
    std::string id;
    JobSettings settings;
    /// Empty if Slurm does not tell.
    std::vector<std::string> nodes_of_partition;
  };

  bool is_batch_job = false;
  std::vector<Component> components;
};

struct RequeuePlan {
  /// Empty if the job is to be requeued.
  std::string why_not;
  /// By component: the hostlist for ExcNodeList, with the nodes that it had before.
  std::map<std::string, std::string> exclusions;
};

/// Why no job is requeued for such a failure. It is empty if the job's own settings must decide.
std::string why_blame_forbids_requeue(const Blame& blame);
RequeuePlan plan_requeue(const Blame& blame, const RequeueFacts& job);

/// A script may choose to use only some of its GPUs. This gives their number, if its mask does so.
std::optional<std::size_t> gpus_chosen_by(const std::optional<std::string>& mask, std::size_t granted);

}  // namespace gpuvet
