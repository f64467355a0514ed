#include "harness/diagnose/nccl_errors.hpp"
#include "harness/diagnose/logs/program_output.hpp"
#include "harness/diagnose/logs/rules.hpp"
#include "harness/judge/work_errors.hpp"
#include "harness/platform/nvidia/nccl_log.hpp"

namespace gpuvet {

std::optional<Finding> diagnose_nccl_log(const std::string& log) {
  auto findings = findings_by_weight(nccl_log_name, log);
  for (const Weight weight : {Weight::root, Weight::cause}) {
    if (!findings[weight].empty()) return findings[weight].front();
  }
  return std::nullopt;
}

std::vector<Finding> warnings_in_nccl_log(const std::string& log) {
  return findings_by_weight(nccl_log_name, log)[Weight::warning];
}

Problem diagnose_work_error(const WorkError& error) {
  if (error.kind != WorkError::Kind::nccl_call) return judge_work_error(error);
  if (auto cause = diagnose_nccl_log(error.output)) {
    cause->message += " (" + error.library + ")";
    return Problem::failure(*cause);
  }
  const auto warning = last_warning_in(error.output);
  return Problem::inconclusive(error.message + (warning ? "; " + warning->text : ""));
}

}  // namespace gpuvet
