#include "harness/experiments/job/other_nodes.hpp"
#include <algorithm>

namespace gpuvet {

JointJob join_other_nodes(JobSpec spec, const Rendezvous& rendezvous, const std::string& our_node,
                          const std::string& topic) {
  spec.rendezvous = rendezvous;
  spec.topic = topic + "-id";
  spec.trials = {{Collective::all_reduce, 64 * spec.large_count}};
  rendezvous.post(topic, {{"node", our_node}, {"spec", spec}});

  std::vector<std::string> nodes;
  for (const auto& notice : rendezvous.gather(topic, deadline_in(spec.timeout))) {
    const auto theirs = notice.at("spec").get<JobSpec>();
    const auto index = std::ssize(nodes);
    if (index == 0) spec.seed = theirs.seed;
    if (index != rendezvous.index)
      (index < rendezvous.index ? spec.ranks_before : spec.ranks_after) +=
          static_cast<int>(theirs.gpus.size());
    spec.large_count = std::min(spec.large_count, theirs.large_count);
    spec.trials.front().bytes = std::min(spec.trials.front().bytes, theirs.trials.front().bytes);
    spec.runs_per_lap = std::min(spec.runs_per_lap, theirs.runs_per_lap);
    nodes.push_back(notice.at("node"));
  }
  return {spec, nodes};
}

}  // namespace gpuvet
