// Does an all-reduce between nodes give the right sums, and how fast is it?
#include <fmt/ranges.h>

#include "harness/base/hostlist.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/diagnose/nccl_transport.hpp"
#include "harness/experiments/job/job.hpp"
#include "harness/run/check.hpp"

namespace gpuvet {
namespace {

class BetweenNodes : public Check {
 protected:
  /// Our part of one job over all nodes. They agree on the first one's seed, and the smallest one's sizes.
  JobSpec join_the_others() {
    auto spec = job(Sums::every_kind);
    spec.meeting = situation().meeting;
    spec.topic = fmt::format("{}-id", mode());
    spec.trials = {{Collective::all_reduce, 64 * spec.large_count}};
    const auto topic = fmt::to_string(mode());
    spec.meeting.post(topic, {{"node", situation().node}, {"spec", spec}});
    for (int index = 0; const auto& notice : spec.meeting.gather(topic, deadline_in(timeout()))) {
      const auto theirs = notice.at("spec").get<JobSpec>();
      if (index == 0) spec.seed = theirs.seed;
      if (index != spec.meeting.index)
        (index < spec.meeting.index ? spec.ranks_before : spec.ranks_after) +=
            static_cast<int>(theirs.gpus.size());
      spec.large_count = std::min(spec.large_count, theirs.large_count);
      spec.trials.front().bytes = std::min(spec.trials.front().bytes, theirs.trials.front().bytes);
      spec.runs_per_lap = std::min(spec.runs_per_lap, theirs.runs_per_lap);
      nodes_.push_back(notice.at("node"));
      ++index;
    }
    return spec;
  }

  /// One all-reduce cannot tell which of its nodes is at fault.
  [[nodiscard]] Finding shared_by_all(Finding found) const {
    found.message += " (over " + compress_hostlist(nodes_) + ")";
    if (!found.subject.gpu && found.action > Action::fix_config) {
      found.advising(Action::fix_config,
                     "Check NCCL_SOCKET_IFNAME, NCCL_IB_HCA and the network. `gpuvet accept --pairs` tells "
                     "which node is at fault.");
    }
    return found;
  }

  std::vector<std::string> nodes_;
};

GPUVET_CHECK_F(BetweenNodes, nccl, between_nodes, .stage = Stage::network, .work = Work::on_gpus,
               .occasion = Occasion::multinode, .needs = {"nccl.all_reduce"}, .timeout = 180,
               .timed_phases = 3) {
  if (has_mig(owned())) GTEST_SKIP() << "NCCL does not run on MIG instances";
  const auto spec = join_the_others();
  const auto [finished, setback] = run_job(helper_command("job"), spec, situation().paths.shared_memory());
  if (setback && setback->finding)
    return report({setback->status, setback->reason, shared_by_all(*setback->finding)});
  if (setback) return report(*setback);
  for (const auto& found : wrong_sums(finished, owned())) fail(shared_by_all(found));

  const int ranks = spec.all_ranks();
  const Trial trial = spec.trials.front();
  const double algbw = trial.algbw(ranks, seconds_of_trial(finished, 0));
  measure({.name = "ranks", .value = static_cast<double>(ranks), .unit = "count"});
  measure({.name = "message_size", .value = static_cast<double>(trial.bytes), .unit = "B"});
  measure({.name = "algbw", .value = algbw, .unit = "GB/s"});
  measure({.name = "busbw", .value = algbw * bus_factor(trial.collective, ranks), .unit = "GB/s"});

  note(fmt::format("{} ranks on {} agree", ranks, compress_hostlist(nodes_)));
  adopt(judge_transport(spec, finished, host()));
  note("the speed is not judged here");
}

}  // namespace
}  // namespace gpuvet
