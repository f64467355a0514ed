// Does the node have what the site file asks for, and do the file's commands succeed?
#include "harness/experiments/site_command.hpp"
#include "harness/judge/requirements.hpp"
#include "harness/judge/site_command.hpp"
#include "harness/run/check.hpp"

namespace gpuvet {
namespace {

Judgement judge_saved_settings(const Snapshot& node, const Requirements& required) {
  return judge_required_settings(required, node, true);
}

GPUVET_CHECK(host, requirements, .modes = Modes::host, .condition = Precondition::requirements,
             .in_health_check = InHealthCheck::too, .on_dumps = judge_saved_settings) {
  const bool sees_whole_node = settings().whole_node || host().environment.slurm_job.empty();
  auto verdict = judge_required_settings(required(), host(), sees_whole_node);
  verdict.add(judge_required_adapters(required(), host()));
  verdict.add(judge_required_ports_are_up(required(), host()));
  EXPECT_THAT(record(verdict.note("the node has what the site file asks for")), HasNoError());
}

class SiteCommand final : public Check {
  void run() override {
    const auto& check = *find_by(settings().rules.commands, name(), &CommandCheck::name);
    const auto outcome = run_site_command(check.words, std::min(check.timeout, timeout()));
    EXPECT_THAT(record(judge_site_command(check, outcome)), HasNoError());
  }
};

[[maybe_unused]] const bool site_commands_are_registered =
    register_check({.family = site_commands_family,
                    .spec = {.work = Work::without_gpus,
                             .modes = Modes::host,
                             .condition = Precondition::site_command,
                             .timeout = 3600,
                             .timed_phases = 1},
                    .make = [] { return new SiteCommand; }});

}  // namespace
}  // namespace gpuvet
