// Do collectives give the right results, over the fast path, and how fast?
#include <fmt/ranges.h>

#include "harness/check/check.hpp"
#include "harness/job/job.hpp"
#include "harness/job/nccl_settings.hpp"
#include "harness/job/sizes.hpp"
#include "harness/job/transport.hpp"
#include "harness/node/topology.hpp"
#include "harness/speed/figures.hpp"
#include "harness/support/text.hpp"
#include "suites/timing.hpp"

namespace gpuvet {
namespace {

class AllRanks : public TimedCheck {
 protected:
  /// Starting NCCL takes seconds, so the checks of one worker share one job.
  const FinishedJob& all_reduces() {
    static const auto finished =
        run_job(helper_command("job"), job(Sums::every_kind), situation().paths.shared_memory());
    return finished;
  }
};

GPUVET_CHECK_F(AllRanks, nccl, all_reduce, .stage = Stage::collective, .work = Work::on_gpus,
               .needs = sound_gpus_and({"peer.integrity"}), .timeout = 90, .timed_phases = 2) {
  if (const auto reason = why_no_peers(owned())) GTEST_SKIP() << *reason;
  const auto& [job, setback] = all_reduces();
  if (setback) return report(*setback);

  std::uint64_t checked = 0;
  std::uint64_t wrong = 0;
  for (const auto& rank : job.ranks) {
    checked += rank.elements_checked;
    wrong += rank.elements_wrong;
  }
  measure({.name = "checked_elements", .value = static_cast<double>(checked), .unit = "count"});
  measure({.name = "mismatched_elements", .value = static_cast<double>(wrong), .unit = "count", .max = 0});
  for (const auto& found : wrong_sums(job, owned())) fail(found);
  note(fmt::format("{} agree, with NCCL {} from {}", counted(job.ranks.size(), "rank"),
                   job.ranks.front().nccl_version, job.ranks.front().nccl_path));
}

GPUVET_CHECK_F(AllRanks, nccl, transport, .stage = Stage::collective, .work = Work::on_gpus,
               .needs = sound_gpus_and({"peer.integrity"}), .timeout = 90, .timed_phases = 2) {
  if (const auto reason = why_no_peers(owned())) GTEST_SKIP() << *reason;
  const auto& [finished, setback] = all_reduces();
  if (setback) return report(*setback);
  adopt(judge_transport(job(Sums::every_kind), finished, host()));
  if (!has_setback())
    adopt(judge_inherited_settings(with_conf_file(seen().environment.nccl_variables), network_interfaces(),
                                   owned(), host()));
}

GPUVET_CHECK_F(AllRanks, nccl, bandwidth, .stage = Stage::collective_speed, .work = Work::on_gpus,
               .level = Level::standard,
               .needs = sound_gpus_and({"health.pcie", "health.clocks", "peer", "nccl.all_reduce",
                                        "nccl.transport"}),
               .timeout = 120, .timed_phases = 2, .timing = Timing::brief) {
  if (const auto reason = why_no_peers(owned())) GTEST_SKIP() << *reason;
  auto spec = job(Sums::one);
  spec.trials = trials_over(owned(), host());
  const auto [finished, setback] = run_job(helper_command("job"), spec, situation().paths.shared_memory());
  if (setback) return report(*setback);
  for (const auto& found : wrong_sums(finished, owned())) fail(found);

  const int ranks = spec.all_ranks();
  for (std::size_t index = 0; const auto& trial : spec.trials) {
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
