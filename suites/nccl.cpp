// Do collectives give the right results, over the fast path, and how fast?
#include <fmt/ranges.h>

#include "harness/base/text.hpp"
#include "harness/diagnose/nccl_transport.hpp"
#include "harness/experiments/job/job.hpp"
#include "harness/experiments/job/sizes.hpp"
#include "harness/model/figures.hpp"
#include "harness/model/topology.hpp"
#include "harness/platform/nvidia/nccl_settings.hpp"
#include "harness/run/check.hpp"
#include "suites/timing.hpp"

namespace gpuvet {
namespace {

class AllRanks : public TimedCheck {
 protected:
  /// Starting NCCL takes seconds, so the checks of one worker share one job.
  const FinishedJob& finished_job() {
    static const auto finished = run_job(helper_command("job"), spec(), situation().paths.shared_memory());
    return finished;
  }

  [[nodiscard]] JobSpec spec() const {
    auto spec =
        job(is_ordered("nccl.all_reduce") || is_ordered("nccl.transport") ? Sums::every_kind : Sums::one);
    if (is_ordered("nccl.bandwidth")) spec.trials = trials_over(owned(), host());
    return spec;
  }

  /// Then whatever went wrong later is nccl.bandwidth's to report.
  bool began_trials_soundly() {
    return std::ranges::all_of(finished_job().report.ranks, &RankReport::summed_right);
  }
};

GPUVET_CHECK_F(AllRanks, nccl, all_reduce, .stage = Stage::collective, .work = Work::on_gpus,
               .needs = sound_gpus_and({"peer.integrity"}), .timeout = 90, .timed_phases = 2) {
  if (const auto reason = why_no_peers(owned())) GTEST_SKIP() << *reason;
  const auto& [job, setback] = finished_job();
  if (setback && !began_trials_soundly()) return report(*setback);

  std::uint64_t checked = 0;
  std::uint64_t wrong = 0;
  for (const auto& rank : job.ranks) {
    checked += rank.elements_checked;
    wrong += rank.summed_right ? 0 : rank.elements_wrong;
  }
  measure({.name = "checked_elements", .value = static_cast<double>(checked), .unit = "count"});
  measure({.name = "mismatched_elements", .value = static_cast<double>(wrong), .unit = "count", .max = 0});
  if (wrong != 0) {
    for (const auto& found : wrong_sums(job, owned())) fail(found);
  }
  note(fmt::format("{} agree, with NCCL {} from {}", counted(job.ranks.size(), "rank"),
                   job.ranks.front().nccl_version, job.ranks.front().nccl_path));
}

GPUVET_CHECK_F(AllRanks, nccl, transport, .stage = Stage::collective, .work = Work::on_gpus,
               .needs = sound_gpus_and({"peer.integrity"}), .timeout = 90, .timed_phases = 2) {
  if (const auto reason = why_no_peers(owned())) GTEST_SKIP() << *reason;
  const auto& [finished, setback] = finished_job();
  if (setback && !began_trials_soundly()) return report(*setback);
  adopt(judge_transport(spec(), finished, host()));
  if (!has_setback())
    adopt(judge_inherited_settings(with_conf_file(seen().environment.nccl_variables), network_interfaces(),
                                   owned(), host()));
}

GPUVET_CHECK_F(AllRanks, nccl, bandwidth, .stage = Stage::collective, .work = Work::on_gpus,
               .level = Level::standard,
               .needs = sound_gpus_and({"health.pcie", "health.clocks", "peer", "nccl.all_reduce",
                                        "nccl.transport"}),
               .timeout = 120, .timed_phases = 2, .timing = Timing::brief) {
  if (const auto reason = why_no_peers(owned())) GTEST_SKIP() << *reason;
  if (is_ordered("nccl.all_reduce") && !began_trials_soundly())
    return cannot_tell("the sums before the timed collectives did not succeed");
  const auto& [finished, setback] = finished_job();
  if (setback) return report(*setback);
  for (const auto& found : wrong_sums(finished, owned())) fail(found);

  const auto timed = spec();
  const int ranks = timed.all_ranks();
  for (std::size_t index = 0; const auto& trial : timed.trials) {
    const Conditions conditions{path_among(owned(), host()), ranks, trial.bytes};
    const double algbw = trial.algbw(ranks, seconds_of_trial(finished, index++));
    measure({.name = fmt::format("{}_algbw", trial.collective),
             .value = algbw,
             .unit = "GB/s",
             .conditions = conditions});
    measure(speed(fmt::format("{}_busbw", trial.collective), algbw * bus_factor(trial.collective, ranks),
                  conditions));
  }
  note(fmt::format("NCCL {} got every element right", finished.ranks.front().nccl_version));
}

}  // namespace
}  // namespace gpuvet
