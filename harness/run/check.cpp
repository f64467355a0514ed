#include "harness/run/check.hpp"

#include "harness/platform/nvidia/cuda_api.hpp"

#include "harness/experiments/job/sizes.hpp"
#include "kernels/arguments.hpp"

namespace gpuvet {

void Check::assign(const WorkOrder& order, const Assignment& assignment, const ParentLink& parent,
                   Contexts& contexts, CheckResult& result) {
  contexts_ = &contexts;
  order_ = &order;
  assignment_ = &assignment;
  parent_ = &parent;
  result_ = &result;
}

std::string Check::variant() const { return assignment_->name.substr(assignment_->name.find('/') + 1); }

std::uint64_t Check::seed() const {
  std::uint64_t mixed = situation().seed;
  for (const char letter : fmt::format("{} {}", assignment_->name, mode())) {
    mixed = kernels::pattern_word(mixed, static_cast<unsigned char>(letter));
  }
  return mixed;
}

const Device& Check::open(const Gpu& one) {
  working_on({"making a context", one});
  return contexts_->open(one, order_->resident_on.empty() ? assignment_->gpus : order_->resident_on);
}

JobSpec Check::job(Sums sums, Linger linger) const {
  auto spec = job_over(gpus(), host());
  spec.sums = sums;
  spec.linger = linger;
  spec.seed = seed();
  spec.timeout = timeout();
  spec.our_nccl = situation().our_nccl;
  return spec;
}

void Check::working_on(Activity activity) {
  activity_ = std::move(activity);
  parent_->send({{"activity", activity_}});
}

void Check::note(const std::string& observation) {
  if (!has_setback()) result_->reason += (result_->reason.empty() ? "" : "; ") + observation;
}

void Check::measure(Measurement measurement) { result_->measurements.push_back(std::move(measurement)); }

void Check::warn(Finding found) {
  found.severity = Severity::warning;
  result_->findings.push_back(std::move(found));
}

void Check::report(const Setback& setback) {
  if (setback.finding) result_->findings.push_back(*setback.finding);
  // The first setback gives the reason, unless a failure follows a doubt.
  if (!has_setback() || (setback.status == Status::fail && result_->status != Status::fail)) {
    result_->status = setback.status;
    result_->reason = setback.reason;
  }
  if (setback.status == Status::fail) ADD_FAILURE() << setback.reason;
}

void Check::adopt(const Judgement& judgement) {
  const auto& judged = judgement.result();
  append(result_->measurements, judged.measurements);
  append(result_->findings, judged.findings);
  if (is_setback(judged.status)) return report({judged.status, judged.reason});
  if (judged.status == Status::skip) GTEST_SKIP() << judged.reason;
  if (!judged.reason.empty()) note(judged.reason);
}

void Check::TestBody() {
  try {
    run();
  } catch (const CudaError& error) {
    report(diagnose_cuda_error(error.result(), error.what(), activity_));
  } catch (const std::exception& error) {
    cannot_tell(error.what());
  }
}

}  // namespace gpuvet
