// Are the GPUs that we see the ones that Slurm gave this job, and does anything enforce that?
#include "harness/judge/scheduler.hpp"
#include "harness/run/check.hpp"

namespace gpuvet {
namespace {

// Before CUDA is judged, since a job without a GPU is why CUDA then finds none.
GPUVET_CHECK(scheduler, grant, .role = Role::foundation, .modes = Modes::host, .needs = {"driver"}) {
  EXPECT_THAT(record(judge_grant(seen())), HasNoError());
}

GPUVET_CHECK(scheduler, allocation, .role = Role::foundation, .needs = {"visibility.cuda"}) {
  EXPECT_THAT(record(judge_allocation(node(), settings().expected_gpus)), HasNoError());
}

// A mask is only a convention. What counts is which device files open.
GPUVET_CHECK(scheduler, isolation, .role = Role::foundation, .needs = {"visibility.cuda"},
             .uses = {Input::launch}) {
  EXPECT_THAT(record(judge_isolation(node(), launch().escaped_cgroup)), HasNoError());
}

// A GPU that Slurm does not know is in no job, so no other check would ever touch it.
GPUVET_CHECK(scheduler, whole_node, .role = Role::foundation, .modes = Modes::host,
             .condition = Precondition::whole_node, .needs = {"visibility.cuda"}) {
  EXPECT_THAT(record(judge_whole_node(node())), HasNoError());
}

}  // namespace
}  // namespace gpuvet
