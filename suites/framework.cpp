// Does the PyTorch of this environment see what CUDA sees?
#include "harness/experiments/pytorch.hpp"
#include "harness/judge/pytorch.hpp"
#include "harness/run/check.hpp"

namespace gpuvet {
namespace {

GPUVET_CHECK(framework, pytorch, .work = Work::on_gpus, .condition = Precondition::on_request,
             .after = {"teardown"}, .timeout = 180, .timed_phases = 1) {
  EXPECT_THAT(record(judge_pytorch(ask_pytorch(deadline_in(timeout())), node())), HasNoError());
}

}  // namespace
}  // namespace gpuvet
