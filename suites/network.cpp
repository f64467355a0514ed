// Does an all-reduce between nodes give the right sums, and how fast is it?
#include "harness/diagnose/nccl_errors.hpp"
#include "harness/diagnose/nccl_transport.hpp"
#include "harness/experiments/job/job.hpp"
#include "harness/experiments/job/other_nodes.hpp"
#include "harness/judge/collectives.hpp"
#include "harness/run/check.hpp"

namespace gpuvet {
namespace {

GPUVET_CHECK(nccl, between_nodes, .work = Work::on_gpus, .condition = Condition::multinode,
             .needs = {"nccl.all_reduce"}, .timeout = 180, .timed_phases = 3) {
  if (has_mig(owned())) GTEST_SKIP() << "NCCL does not run on MIG instances";
  const auto [spec, nodes] =
      join_other_nodes(job(Sums::every_kind), settings().rendezvous, settings().node, mode());
  const auto [finished, error] = run_job(helper_command("job"), spec, settings().paths.shared_memory());
  if (error) return report(shared_by_nodes(diagnose_work_error(*error), nodes));

  EXPECT_THAT(record(judge_job_between_nodes(spec, finished, nodes)), HasNoError());
  EXPECT_THAT(record(judge_transport(spec, finished, host())), HasNoError());
  note("the speed is not judged here");
}

}  // namespace
}  // namespace gpuvet
