#include "harness/accept/round_jobs.hpp"

#include <unistd.h>

#include "harness/base/text.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/report/files.hpp"
#include "harness/report/read.hpp"

namespace gpuvet {
namespace {

std::string key_of_round(int round, const std::string& node) { return fmt::format("{}@{}", node, round); }

}  // namespace

RoundJobs::RoundJobs(const AcceptancePlan& plan, Journal& journal, TestJobs& jobs, Interruption& interruption,
                     const AcceptanceNews& news, Services services)
    : plan_{plan},
      journal_{journal},
      jobs_{jobs},
      interruption_{interruption},
      news_{news},
      services_{std::move(services)} {
  jobs_.window().after_each_look([this](const SlurmNodes& nodes) { watch_.look(nodes); });
}

void RoundJobs::follow_earlier_nodes() {
  const auto& state = journal_.burn_in;
  if (plan_.options.burn_in.seconds == 0 || state.rounds == 0) return;
  std::set<std::string> in_failed_jobs;
  const auto prefix = journal_.job_name("");
  for (const auto& job : Slurm{}.jobs(fmt::format("--user={}", geteuid()), true)) {
    if (job.state != "NODE_FAIL" || !job.name.starts_with(prefix) || !contains(job.name, "+")) continue;
    for (const auto& name : split(job.name.substr(prefix.size()), '+')) in_failed_jobs.insert(name);
  }
  SlurmNodes shown;
  for (const auto& node : plan_.to_test) {
    const auto& progress = state.nodes.at(node.name);
    if (progress.seconds == 0 || progress.is_in_round) continue;
    // It may have gone down while it was idle, unless that ended one of our jobs.
    if (node.is("DOWN") && !in_failed_jobs.contains(node.name)) continue;
    watch_.follow(node.name);
    shown[node.name] = node;
  }
  watch_.look(shown);
}

fs::path RoundJobs::folder_of(int round, const std::string& node) const {
  return folder_of_node(plan_.options.out / "burn-in" / std::to_string(round), node);
}

void RoundJobs::run_round(const BurnInRound& round, const std::vector<std::string>& nodes,
                          const std::string& title, const Take& take) {
  AcceptancePlan of_round{.options = plan_.options};
  of_round.options.run_options = options_of_round(plan_.options.burn_in, round.seconds);
  of_round.options.uses_containers = false;
  of_round.options.minutes = plan_.burn_in.minutes;
  std::map<std::string, const SlurmNode*> known;
  for (const auto& node : plan_.to_test) known[node.name] = &node;

  const auto requests = mapped(nodes, [&](const std::string& node) {
    const auto key = key_of_round(round.number, node);
    const auto make_script = [&, key, node] {
      const auto folder = folder_of(round.number, node);
      // Only after a journal was lost does the folder hold anything.
      jobs_.earlier_reports().clear_folder(node, false, folder);
      auto script = of_round.script_for({*known.at(node)}, folder);
      script.set_directive("job-name", journal_.job_name(key));
      replace_file(folder / "job.sbatch", script.text());
      return script.text();
    };
    return JobRequest{key, {node}, make_script};
  });
  run_jobs(round.number, requests, title, take);
}

std::string RoundJobs::job_that_left_report(int round, const std::string& node) const {
  try {
    const auto stored = read_report(folder_of(round, node) / json_file_name);
    const auto* report = std::get_if<Report>(&stored);
    return report == nullptr ? "" : report->job;
  } catch (const UsageError&) {
    return {};
  }
}

void RoundJobs::collect_round(const BurnInRound& round, const std::vector<std::string>& nodes,
                              const Take& take) {
  std::map<std::string, std::string> ids_by_name;
  for (const auto& job : Slurm{}.jobs(fmt::format("--user={}", geteuid()), true))
    ids_by_name[job.name] = job.id;
  std::vector<JobRequest> requests;
  for (const auto& node : nodes) {
    const auto key = key_of_round(round.number, node);
    // The earlier command may have been killed before it could write the job's id down.
    auto job = journal_.jobs.contains(key) ? journal_.jobs.at(key) : ids_by_name[journal_.job_name(key)];
    if (job.empty()) job = job_that_left_report(round.number, node);
    if (job.empty()) {
      take(node, {.trouble = "its job was never submitted"});
      continue;
    }
    journal_.jobs[key] = job;
    requests.push_back({key, {node}, {}});
  }
  run_jobs(round.number, requests, fmt::format("round {}", round.number), take);
}

RoundEnd RoundJobs::end_of(int round, const std::string& node, const JobEnd& end,
                           const JobOutput& output) const {
  const auto& shown = jobs_.window().nodes();
  RoundEnd round_end{
      .job = end.job,
      .report = output.report,
      .outage = outage_during(end, output, shown.contains(node) ? shown.at(node) : SlurmNode{})};
  if (!output.report) round_end.trouble = why_no_result(end, output.gap, folder_of(round, node));
  return round_end;
}

void RoundJobs::run_jobs(int round, const std::vector<JobRequest>& requests, const std::string& title,
                         const Take& take) {
  const auto failed = std::ranges::count_if(journal_.burn_in.nodes,
                                            [](const auto& entry) { return entry.second.has_failed; });
  const auto judge = [&](const JobRequest& request, const JobEnd& end) {
    const auto& node = request.nodes.front();
    const auto output = end.job.empty() ? JobOutput{} : job_output_in(folder_of(round, node), node, end.job);
    if (!output.report && !end.never_started && may_still_appear(end)) return FollowUp::ask_again;
    // What happened to a node after the earlier command's job did not happen in the burn-in.
    if (!end.was_adopted && !end.job.empty() && !end.never_started) watch_.follow(node);
    // Taking the result may save the journal.
    journal_.jobs.erase(request.key);
    take(node, end_of(round, node, end, output));
    jobs_.count_one();
    return FollowUp::forget;
  };
  jobs_.run(failed == 0 ? title : fmt::format("{}, {} failed", title, failed), requests, judge);
}

void RoundJobs::note_failure(const NodeResult& result, int round) {
  // The pass of its own checks is no longer the node's result.
  journal_.jobs.erase(result.node);
  if (round != 0) {
    reports_to_copy_[result.node] = round;
    journal_.tests[result.node].learned_job = result.job;
  }
  services_.note_failure(result);
}

void RoundJobs::publish() {
  for (const auto& [node, round] : std::exchange(reports_to_copy_, {})) {
    const auto own = folder_of_node(plan_.options.out, node);
    jobs_.earlier_reports().clear_folder(node, false, own);
    fs::copy(folder_of(round, node), own, fs::copy_options::recursive | fs::copy_options::overwrite_existing);
  }
  jobs_.earlier_reports().expect_pairs_again();
  services_.write_reports();
}

}  // namespace gpuvet
