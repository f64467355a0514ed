// What `accept` and `retest` print without --submit.
#include "harness/accept/acceptance_plan.hpp"
#include "harness/accept/burn_in_plan.hpp"
#include "harness/accept/fabric_plan.hpp"
#include "harness/base/hostlist.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/report/terminal.hpp"

namespace gpuvet {

std::string render_plan(const AcceptancePlan& plan) {
  const auto& options = plan.options;
  std::map<std::string, std::vector<std::string>> alike;
  std::size_t jobs = 0;
  std::size_t gpus = 0;
  for (const auto& node : plan.to_test) {
    const bool is_due = plan.due.contains(node.name);
    const bool is_resumed = plan.may_resume(node) && is_due;
    if (node.is_out_of_service() && !is_resumed && is_due) {
      alike["no job, since the node is " + node.describe_state()].push_back(node.name);
      continue;
    }
    if (!is_due) {
      const auto earlier = plan.earlier.find(node.name);
      const bool has_result =
          earlier != plan.earlier.end() && earlier->second.verdict != Status::inconclusive;
      alike[has_result ? fmt::format("no job, kept: {}", earlier->second.verdict)
                       : "no new job, unless its last one gave no result"]
          .push_back(node.name);
      continue;
    }
    ++jobs;
    gpus += static_cast<std::size_t>(node.gpus);
    alike[fmt::format("{}one exclusive job with {}", is_resumed ? "resume, then " : "",
                      counted(static_cast<std::size_t>(node.gpus), "GPU"))]
        .push_back(node.name);
  }
  for (const auto& node : plan.not_to_test)
    alike[node.is_kept ? fmt::format("no job, kept: {}", node.verdict)
                       : fmt::format("no job, {}: {}", node.verdict, node.reason)]
        .push_back(node.node);
  for (const auto& node : plan.to_queue)
    alike["busy and long overdue, so a job is left in the queue"].push_back(node.name);

  std::string text;
  if (options.is_retest)
    text += wrap(
        "A reservation keeps other jobs off these nodes. Those that pass return to service, and the others "
        "stay drained.",
        "");
  for (const auto& [what, nodes] : alike) text += wrap(compress_hostlist(nodes) + ": " + what, "");
  auto words = options.run_options;
  append(words, rule_options(options.site, options.uses_containers));
  words.insert(words.begin(), {"gpuvet", "run", "--whole-node"});
  text += '\n' + printable("Each job runs: " + shell_line(words)) + '\n';
  text += fmt::format("Cost: at most {} GPU-minutes, for {} of {} minutes, {} at a time.\n",
                      gpus * static_cast<std::size_t>(options.minutes), counted(jobs, "job"), options.minutes,
                      std::min(jobs, options.limits.jobs));
  if (options.tests_fabric) {
    text += describe_fabric_plan(plan);
  } else if (options.tries_pairs) {
    text += fmt::format("Pairs: at most {} GPU-minutes more, and a further job for each suspect.\n",
                        gpus * static_cast<std::size_t>(std::min(minutes_for_pair, options.minutes)));
  }
  return text + describe_burn_in(plan) + "Nothing was submitted or changed. Add --submit to start.\n";
}

}  // namespace gpuvet
