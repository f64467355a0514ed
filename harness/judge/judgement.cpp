#include "harness/judge/judgement.hpp"

#include <fmt/format.h>

#include "harness/model/catalogue.hpp"

namespace gpuvet {

Finding fatal_result_finding(int result, const std::string& message) {
  const bool is_lost = result == Reading::gpu_is_lost;
  return finding(is_lost ? codes::hardware_fallen_off_bus : codes::hardware_reset_required, message);
}

Judgement& Judgement::note(const std::string& observation) {
  if (result_.status == Status::pass) result_.reason += (result_.reason.empty() ? "" : "; ") + observation;
  return *this;
}

Judgement& Judgement::measure(Measurement measurement) {
  result_.measurements.push_back(std::move(measurement));
  return *this;
}

Judgement& Judgement::plot(const std::vector<LoadPoint>& timeline) {
  append(result_.timeline, timeline);
  return *this;
}

Judgement& Judgement::warn(Finding found) {
  found.severity = Severity::warning;
  result_.findings.push_back(std::move(found));
  return *this;
}

Judgement& Judgement::add_problem(const Problem& problem) {
  if (problem.finding) result_.findings.push_back(*problem.finding);
  // A waiver may cover the failure later, and must then leave the question open.
  if (result_.open_question.empty() && result_.status == Status::inconclusive &&
      problem.status == Status::fail)
    result_.open_question = result_.reason;
  if (result_.open_question.empty() && result_.status == Status::fail &&
      problem.status == Status::inconclusive)
    result_.open_question = problem.reason;
  if (!is_problem(result_.status) || (problem.status == Status::fail && result_.status != Status::fail)) {
    result_.status = problem.status;
    result_.reason = problem.reason;
  }
  return *this;
}

Judgement& Judgement::skip(const std::string& reason) {
  if (result_.status != Status::pass) return *this;
  result_.status = Status::skip;
  result_.reason = reason;
  return *this;
}

Judgement& Judgement::add(const Judgement& other) {
  const auto& judged = other.result_;
  append(result_.measurements, judged.measurements);
  append(result_.findings, judged.findings);
  if (!judged.open_question.empty()) cannot_tell(judged.open_question);
  plot(judged.timeline);
  if (other.has_problem()) return add_problem({judged.status, judged.reason});
  if (judged.status == Status::skip) return skip(judged.reason);
  return judged.reason.empty() ? *this : note(judged.reason);
}

bool Judgement::can_use(const Reading& reading, const std::string& what, const Gpu& gpu) {
  if (reading.is_known() || is_unsupported(reading.result)) return reading.is_known();
  const auto message =
      fmt::format("asking for {} on {} gave {}", what, gpu.label, describe_nvml_result(reading.result));
  if (is_fatal_result(reading.result)) {
    fail(fatal_result_finding(reading.result, message).on(gpu));
  } else {
    cannot_tell(message);
  }
  return false;
}

bool Judgement::require(const Reading& reading, const std::string& what, const Gpu& gpu) {
  if (is_unsupported(reading.result)) skip("the driver does not tell " + what);
  return can_use(reading, what, gpu);
}

}  // namespace gpuvet
