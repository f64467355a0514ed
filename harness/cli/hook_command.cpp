// `gpuvet hook`, which Slurm's prolog, epilog and health check call.
#include <syslog.h>

#include <iostream>

#include "harness/base/calendar.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/cli/commands.hpp"
#include "harness/cli/options.hpp"
#include "harness/cli/outputs.hpp"
#include "harness/hooks/health_check.hpp"
#include "harness/hooks/hook.hpp"
#include "harness/hooks/inventory.hpp"
#include "harness/hooks/stored_verdicts.hpp"
#include "harness/record/drain_reason.hpp"
#include "harness/record/look.hpp"
#include "harness/report/prometheus.hpp"
#include "harness/run/plan.hpp"

namespace gpuvet {
namespace {

/// Several calls must fit into the minute that Slurm gives a health check.
constexpr double seconds_for_slurm_in_hook = 4;

struct HookRequest {
  Hook hook = Hook::health;
  NodeChoice node;
  RunOptions options;
  HealthOptions health{.seconds_to_wait = 20};
  std::string site_file;
  std::string metrics_file;
  std::string out;
};

/// Slurm shows a script's output to nobody, or only if the script fails.
void log_for_administrator(int priority, const std::string& line) {
  print_error(line);
  openlog("gpuvet", LOG_PID, LOG_DAEMON);
  syslog(priority, "%s", printable(line).c_str());
  closelog();
}

void attempt_for_hook(const std::string& consequence, const std::function<void()>& work) {
  try {
    work();
  } catch (const std::runtime_error& error) {
    log_for_administrator(LOG_ERR, consequence + ": " + error.what());
  }
}

/// Every node reads the same file, so a mistake in it must drain none, and stop no check of the hardware.
void take_site_rules(HookRequest& request) {
  try {
    const auto rules = site_rules_in(request.site_file);
    request.options.rules = rules.for_node(node_name());
    request.options.site_file = rules.file;
    request.health.max_drained_percent = rules.max_drained_percent;
    require_meaningful_globs(request.options);
  } catch (const UsageError& error) {
    request.options.rules = {};
    request.health.trouble_with_rules = error.what();
    require_meaningful_globs(request.options);
  }
}

HealthOutcome ask_hook(HookRequest& request, Interruption& interruption) {
  const auto& health = request.health;
  if (request.hook == Hook::health) {
    ScontrolNodes slurm{seconds_for_slurm_in_hook};
    return check_health(request.options, health, slurm, interruption, log_for_administrator);
  }
  note_known_gpus(request.options, health.state_folder, health.is_simulated);
  auto verdict = check_jobs_gpus(request.hook, request.options, health.seconds_to_wait, interruption);
  if (!health.trouble_with_rules.empty() && verdict.why_unknown.empty())
    verdict.why_unknown = "the site file was NOT applied: " + health.trouble_with_rules;
  if (!verdict.faults.empty() && !health.state_folder.empty()) {
    attempt_for_hook("the health check will not know why the node is drained", [&] {
      leave_note_of_refusal(verdict.faults, health.state_folder, health.is_simulated);
    });
  }
  auto& report = verdict.report;
  if (!verdict.why_unknown.empty() || report.verdict != Status::pass) report.verdict = Status::inconclusive;
  if (!verdict.faults.empty()) report.verdict = Status::fail;
  for (const auto& found : verdict.faults) {
    if (!has(report.findings, found.message, &Finding::message)) report.findings.push_back(found);
  }
  return {verdict};
}

int answer_hook(HookRequest& request, Interruption& interruption) {
  if (request.hook != Hook::health &&
      (request.health.drains || request.health.resumes || !request.out.empty()))
    throw UsageError{"--drain, --resume and --out are only for `hook health`"};
  const auto began = Clock::now();
  const auto started = utc_time(std::time(nullptr));
  const auto simulated = request.node.enter(request.options);
  request.health.is_simulated = simulated.has_value();
  take_site_rules(request);
  HealthOutcome outcome;
  try {
    outcome = ask_hook(request, interruption);
  } catch (const std::exception& error) {
    outcome.verdict.why_unknown = error.what();
  }
  auto& report = outcome.verdict.report;
  report.node = node_name_in_slurm();
  report.simulated = simulated;
  report.started = started;
  report.seconds = seconds_since(began);
  if (!request.metrics_file.empty()) {
    const auto* name = std::array{"prolog", "epilog", "health"}.at(static_cast<std::size_t>(request.hook));
    attempt_for_hook("the metrics were not written", [&] {
      write_named_file(request.metrics_file, render_hook_metrics(report, name, outcome.has_missed_drain));
    });
  }
  if (!request.out.empty() && !report.checks.empty())
    attempt_for_hook("the report was not stored", [&] { store_if_changed(report, request.out); });

  const auto& [faults, why_unknown, last_look] = outcome.verdict;
  // NHC takes the first line for the reason.
  if (!faults.empty()) std::cout << describe_faults(mapped(faults, fault_of)) << '\n' << std::flush;
  if (!why_unknown.empty()) print_error("cannot tell: " + why_unknown);
  for (const auto& found : last_look.findings) {
    if (!found.waived.empty())
      print_error(fmt::format("{}: {}: {}", describe_waiver(found), found.code, found.message));
  }
  return faults.empty() ? 0 : 1;
}

}  // namespace

CommandBody declare_hook(CLI::App& command) {
  const auto request = std::make_shared<HookRequest>();
  HookRequest& own = *request;
  add_choice<Hook>(command, "HOOK", "Which of Slurm's scripts this is",
                   {{"prolog", Hook::prolog}, {"epilog", Hook::epilog}, {"health", Hook::health}},
                   [&](Hook hook) { own.hook = hook; })
      ->required();
  add_seconds(command, "--timeout", "How long a fault must last; 20 if not given, and at most 10 for health",
              [&](double seconds) { own.health.seconds_to_wait = seconds; });
  add_whole_number<int>(command, "--expect-gpus", "For health: how many GPUs the node must have", 1,
                        [&](int count) { own.options.expected_gpus = count; });
  declare_site_rules(command, own.site_file);
  auto* state =
      add_text(command, "--state", "DIR",
               "Remember the node's parts, faults and drains here, on its own disk", own.health.state_folder);
  command.add_flag("--drain", own.health.drains, "For health: drain the node in Slurm if it has a fault");
  command
      .add_flag("--resume", own.health.resumes,
                "For health: resume a node that it drained, after two passes in a row")
      ->needs(state);
  add_repeatable(command, "--skip", "GLOB", "For health: leave these checks out", own.options.skipped);
  add_text(command, "--out", "DIR", "For health: store a report here when the verdict changes", own.out);
  add_text(command, "--prometheus", "FILE", "Write metrics here, for the node exporter's textfile collector",
           own.metrics_file);
  own.node.declare(command);
  command.footer(
      "Exits 1 for a confirmed fault of the node, and 0 if there is none or it cannot tell.\nExample: gpuvet "
      "hook epilog");
  return [request](Interruption& interruption) { return answer_hook(*request, interruption); };
}

}  // namespace gpuvet
