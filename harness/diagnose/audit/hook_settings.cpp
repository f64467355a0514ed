// The other settings of slurm.conf on which gpuvet's hooks depend.
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/diagnose/audit/slurm_checks.hpp"

namespace gpuvet {
namespace {

void warn_of_hook_setting(const std::string& message, const char* remedy, const ConfigLine* line,
                          const std::string& correction, Judgement& verdict) {
  auto found = finding(codes::scheduler_hook_missing, message).advising(Action::fix_config, remedy);
  if (line != nullptr) found.quoting(line->origin);
  found.corrections.push_back("slurm.conf: " + correction);
  verdict.warn(found);
}

}  // namespace

void audit_prolog_settings(const SlurmSetup& setup, Judgement& verdict) {
  if (contains(setup.setting("schedulerparameters"), "nohold_on_prolog_fail")) return;
  const auto* line = last_setting(setup.slurm_conf, "schedulerparameters");
  const auto others = line == nullptr ? "" : (*line)["schedulerparameters"];
  warn_of_hook_setting(
      "without nohold_on_prolog_fail, a job that gpuvet's prolog refuses stays held",
      "Add it to SchedulerParameters, so that the job starts on another node.", line,
      "SchedulerParameters=" + others + (others.empty() ? "" : ",") + "nohold_on_prolog_fail", verdict);
}

void audit_health_check_settings(const SlurmSetup& setup, Judgement& verdict) {
  if (parse_integer<int>(setup.setting("healthcheckinterval")).value_or(0) <= 0) {
    warn_of_hook_setting("without HealthCheckInterval, Slurm does not repeat gpuvet's health check",
                         "Set an interval, in seconds.", last_setting(setup.slurm_conf, "healthcheckprogram"),
                         "HealthCheckInterval=300", verdict);
  }
  auto states = split(setup.setting("healthchecknodestate"), ',');
  // CYCLE only spreads the checks over the interval.
  const bool cycles = std::erase(states, "cycle") > 0;
  std::erase(states, "");
  if (states.empty() || has(states, "any") || has(states, "idle")) return;
  warn_of_hook_setting(
      "with this HealthCheckNodeState, a drained node is not checked, so gpuvet never resumes it",
      "Let the health check run in every state. It gives the GPUs no work.",
      last_setting(setup.slurm_conf, "healthchecknodestate"),
      cycles ? "HealthCheckNodeState=ANY,CYCLE" : "HealthCheckNodeState=ANY", verdict);
}

}  // namespace gpuvet
