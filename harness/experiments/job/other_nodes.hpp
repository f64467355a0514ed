// Makes one job out of the ranks of several nodes.
#pragma once
#include <string>
#include <vector>
#include "harness/base/ranges.hpp"
#include "harness/base/rendezvous.hpp"
#include "harness/model/job.hpp"

namespace gpuvet {

struct JointJob {
  JobSpec spec;
  /// In the order of their ranks.
  std::vector<std::string> nodes;
};

/// Our part of that job. The nodes agree on the first one's seed and on the smallest one's sizes.
JointJob join_other_nodes(JobSpec spec, const Rendezvous& rendezvous, const std::string& our_node,
                          const std::string& topic);

/// Every node's value, in order. Each topic serves once.
template <typename Value>
std::vector<Value> share_with_other_nodes(const Value& own, const Rendezvous& rendezvous,
                                          const std::string& topic, double seconds) {
  rendezvous.post(topic, own);
  return mapped(rendezvous.gather(topic, deadline_in(seconds)),
                [](const Message& notice) { return notice.get<Value>(); });
}

}  // namespace gpuvet
