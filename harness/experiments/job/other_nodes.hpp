// Makes one job out of the ranks of several nodes.
#pragma once
#include <string>
#include <vector>
#include "harness/base/rendezvous.hpp"
#include "harness/model/job.hpp"

namespace gpuvet {

struct JointJob {
  JobSpec spec;
  /// In the order of their ranks.
  std::vector<std::string> nodes;
};

/// Our part of that job. The nodes agree on the first one's seed and on the smallest one's sizes.
JointJob join_other_nodes(JobSpec spec, const Rendezvous& rendezvous, const std::string& our_node, Mode mode);

}  // namespace gpuvet
