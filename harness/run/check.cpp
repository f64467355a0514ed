#include "harness/run/check.hpp"

#include "harness/platform/nvidia/cuda_api.hpp"

#include "harness/diagnose/nccl_errors.hpp"
#include "harness/experiments/job/sizes.hpp"
#include "harness/model/ownership.hpp"
#include "kernels/arguments.hpp"

namespace gpuvet {

void Check::assign(const WorkOrder& order, const Assignment& assignment, const ParentLink& parent,
                   Contexts& contexts, Judgement& verdict) {
  contexts_ = &contexts;
  order_ = &order;
  assignment_ = &assignment;
  parent_ = &parent;
  verdict_ = &verdict;
}

std::string Check::variant() const { return assignment_->suffix(); }

std::uint64_t Check::seed() const {
  std::uint64_t mixed = settings().seed;
  for (const char letter : fmt::format("{} {}", assignment_->name, mode())) {
    mixed = kernels::pattern_word(mixed, static_cast<unsigned char>(letter));
  }
  return mixed;
}

const Device& Check::open(const Gpu& one) {
  working_on({"making a context", one});
  auto visible = order_->keeps_contexts_on;
  for (const auto& other : order_->assignments) append(visible, without(other.gpus, visible));
  return contexts_->open(one, visible);
}

JobSpec Check::job(Sums sums, SignalWait signal_wait) const {
  auto spec = job_over(gpus(), host());
  spec.sums = sums;
  spec.signal_wait = signal_wait;
  spec.seed = seed();
  spec.timeout = timeout();
  spec.our_nccl = settings().our_nccl;
  return spec;
}

void Check::working_on(Activity activity) {
  activity_ = std::move(activity);
  parent_->send({{"activity", activity_}});
}

RecordedVerdict Check::record(const Judgement& judgement) {
  verdict_->add(judgement);
  return {judgement.result().status, judgement.result().reason};
}

void Check::report(const WorkError& error) { report(diagnose_work_error(error)); }

void Check::TestBody() {
  try {
    require_what_it_needs();
    if (verdict_->result().status == Status::pass) run();
  } catch (const CudaError& error) {
    report(WorkError::cuda_call(error.result(), error.what(), activity_));
  } catch (const std::exception& error) {
    cannot_tell(error.what());
  }
}

}  // namespace gpuvet
