#include "harness/run/check.hpp"

#include "harness/platform/nvidia/cuda_api.hpp"

#include "harness/diagnose/nccl_errors.hpp"
#include "harness/experiments/job/sizes.hpp"
#include "harness/model/check_name.hpp"
#include "harness/model/ownership.hpp"
#include "kernels/arguments.hpp"

namespace gpuvet {
namespace {

std::uint64_t seed_for(std::uint64_t seed, const std::string& name, Mode mode) {
  for (const char letter : fmt::format("{} {}", name, mode))
    seed = kernels::pattern_word(seed, static_cast<unsigned char>(letter));
  return seed;
}

}  // namespace

void Check::assign(const WorkOrder& order, const Assignment& assignment, const ParentLink& parent,
                   Contexts& contexts, Judgement& verdict) {
  contexts_ = &contexts;
  order_ = &order;
  assignment_ = &assignment;
  parent_ = &parent;
  verdict_ = &verdict;
}

std::string Check::variant() const { return assignment_->suffix(); }

std::uint64_t Check::seed() const { return seed_for(settings().seed, assignment_->name, mode()); }

std::uint64_t Check::shared_seed() const {
  return seed_for(settings().seed, family_of(assignment_->name), mode());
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

void Check::record_problem(const WorkError& error) { record_problem(diagnose_work_error(error)); }

void Check::TestBody() {
  try {
    require_what_it_needs();
    if (verdict_->result().status == Status::pass) run();
  } catch (const CudaError& error) {
    record_problem(WorkError::cuda_call(error.result(), error.what(), activity_));
  } catch (const std::exception& error) {
    cannot_tell(error.what());
  }
}

}  // namespace gpuvet
