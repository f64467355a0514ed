// Do collectives give the right results, over the fast path, and how fast?
#include <algorithm>
#include "harness/diagnose/nccl_transport.hpp"
#include "harness/experiments/job/job.hpp"
#include "harness/experiments/job/sizes.hpp"
#include "harness/judge/collectives.hpp"
#include "harness/model/figures.hpp"
#include "harness/model/topology.hpp"
#include "harness/platform/nvidia/nccl_log.hpp"
#include "harness/platform/nvidia/nccl_settings.hpp"
#include "harness/run/check.hpp"

namespace gpuvet {
namespace {

class AllRanks : public Check {
 protected:
  /// Starting NCCL takes seconds, so the checks of one worker share one job.
  const FinishedJob& finished_job() {
    static const auto finished = run_job(helper_command("job"), spec(), settings().paths.shared_memory());
    return finished;
  }

  [[nodiscard]] JobSpec spec() const {
    auto spec =
        job(is_ordered("nccl.all_reduce") || is_ordered("nccl.transport") ? Sums::every_kind : Sums::one);
    if (is_ordered("nccl.bandwidth")) spec.trials = trials_over(owned(), host());
    return spec;
  }

  /// If so, whatever went wrong later is for nccl.bandwidth to report.
  bool were_sums_right() {
    return std::ranges::all_of(finished_job().report.ranks, &RankReport::summed_right);
  }

 private:
  void require_what_it_needs() override {
    if (const auto reason = why_no_peers(owned())) GTEST_SKIP() << *reason;
  }
};

GPUVET_CHECK_F(AllRanks, nccl, all_reduce, .work = Work::on_gpus, .needs = {"peer.integrity"}, .timeout = 90,
               .timed_phases = 2) {
  const auto& [job, error] = finished_job();
  if (error && !were_sums_right()) return record_problem(*error);
  EXPECT_THAT(record(judge_all_reduce(job, owned())), HasNoError());
}

GPUVET_CHECK_F(AllRanks, nccl, transport, .work = Work::on_gpus, .needs = {"peer.integrity"},
               .with = "nccl.all_reduce", .timeout = 90, .timed_phases = 2) {
  const auto& [job, error] = finished_job();
  if (error && !were_sums_right()) return record_problem(*error);
  ASSERT_THAT(record(judge_transport(spec(), job, host())), HasNoError());
  const auto inherited = with_conf_file(seen().environment.nccl_variables);
  EXPECT_THAT(record(judge_inherited_settings(inherited, network_interfaces(), owned(), host())),
              HasNoError());
}

GPUVET_CHECK_F(AllRanks, nccl, bandwidth, .work = Work::on_gpus, .level = Level::standard,
               .needs = {"peer", "nccl.all_reduce", "nccl.transport"}, .with = "nccl.all_reduce",
               .timeout = 120, .timed_phases = 2, .timing = Timing::brief) {
  if (is_ordered("nccl.all_reduce") && !were_sums_right())
    return cannot_tell("the sums before the timed collectives did not succeed");
  const auto& [job, error] = finished_job();
  if (error) return record_problem(*error);
  EXPECT_THAT(record(judge_timed_collectives(spec(), job, host())), HasNoError());
  if (const int channels = nvls_channels_in(job.ranks.front().nccl_log); channels > 0)
    measure({.name = nvls_channels_measurement, .value = static_cast<double>(channels), .unit = "count"});
}

}  // namespace
}  // namespace gpuvet
