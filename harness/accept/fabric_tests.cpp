#include "harness/accept/fabric_tests.hpp"

#include "harness/accept/fabric_plan.hpp"
#include "harness/accept/group_results.hpp"
#include "harness/accept/node_failure.hpp"
#include "harness/base/calendar.hpp"
#include "harness/base/text.hpp"
#include "harness/fabric/conclusion.hpp"
#include "harness/fabric/result.hpp"
#include "harness/model/catalogue.hpp"

namespace gpuvet {
namespace {

constexpr const char* unfinished_fabric = "the test of the fabric has not finished; continue with --fabric";

std::string describe_figures_of(const GroupTest& test) {
  const auto& figures = test.figures;
  return fmt::format("all-reduce {:.1f} GB/s, all-to-all {:.1f} GB/s, latency {:.1f} us", figures.all_reduce,
                     figures.all_to_all, figures.latency);
}

void note_nodes_out_of_service(TestedGroup& test, const JobEnd& end, const fs::path& folder,
                               const SlurmNodes& in_slurm) {
  for (const auto& name : test.nodes) {
    const auto node = in_slurm.find(name);
    if (node != in_slurm.end() && !node->second.is_out_of_service()) continue;
    test.lost.try_emplace(name, Problem::inconclusive("it left service during the test of the fabric"));
    if (node == in_slurm.end() || !node->second.is("DOWN")) continue;
    const auto outage = outage_during(end, job_output_in(folder, name, end.job), node->second);
    if (!outage.empty())
      test.lost[name] = Problem::failure(
          finding(codes::hardware_node_failed, "the node {} in job {} between nodes", outage, end.job));
  }
}

/// A test that was continued began with its first command, and took as long as all of them.
void note_times(FabricResult& fabric, const std::optional<FabricResult>& earlier, std::time_t began,
                std::time_t now) {
  for (auto& fault : fabric.faults) {
    if (fault.opened.empty()) fault.opened = utc_time(now);
  }
  for (auto& fault : fabric.closed_faults) {
    if (fault.closed.empty()) fault.closed = utc_time(now);
  }
  fabric.started = utc_time(began);
  fabric.seconds = static_cast<double>(now - began);
  if (earlier && !earlier->started.empty()) {
    fabric.started = earlier->started;
    fabric.seconds += earlier->seconds;
  }
}

/// Each node's job with its switch, since a node that has moved to another switch needs its tests again.
std::map<std::string, std::string> own_jobs_of(const std::vector<NodeResult>& nodes,
                                               const SlurmTopology& topology) {
  const auto leaves = leaves_by_node(topology);
  std::map<std::string, std::string> jobs;
  for (const auto& node : nodes)
    jobs[node.node] = node.job + (leaves.contains(node.node) ? "@" + leaves.at(node.node) : "");
  return jobs;
}

std::vector<Problem> problems_in(const FabricConclusion& conclusion, const std::string& node) {
  const auto found = conclusion.troubles.find(node);
  if (found == conclusion.troubles.end()) return {};
  const auto& [proof, problem] = found->second;
  return proof ? problems_after(node, pair_trial_of(*proof), true) : std::vector{problem};
}

}  // namespace

FabricTests::FabricTests(const AcceptancePlan& plan, Journal& journal, TestJobs& jobs, PairTests& pairs,
                         Interruption& interruption, const AcceptanceNews& news)
    : plan_{plan}, journal_{journal}, jobs_{jobs}, pairs_{pairs}, interruption_{interruption}, news_{news} {
  if (plan.options.tests_fabric) result_ = {.reason = unfinished_fabric, .topology = plan.topology.kind};
}

void FabricTests::recall(const std::optional<FabricResult>& earlier) {
  if (!earlier) return;
  result_ = earlier_ = earlier;
  if (!plan_.options.tests_fabric) {
    result_ = without_outdated_passes(*earlier, plan_.due);
    if (!result_ || result_->tests.size() < earlier->tests.size())
      jobs_.earlier_reports().keep_fleets_report();
    return;
  }
  if (earlier->verdict != Status::fail) {
    result_->verdict = Status::inconclusive;
    result_->reason = unfinished_fabric;
  } else if (plan_.options.retries_failed) {
    jobs_.earlier_reports().keep_fleets_report();
  }
}

void FabricTests::run(const Fleet& fleet, const std::vector<NodeResult*>& to_prove) {
  const auto began = std::time(nullptr);
  const auto own = pairs_.with_partners(fleet, to_prove);
  const auto candidates = pairs_.candidates_in(fleet, own);
  auto taking_part = candidates.to_prove;
  append(taking_part, candidates.partners);
  const auto scope = scope_of(taking_part);
  const FabricPlanner planner{scope};
  FabricStore store{plan_.options.out, own_jobs_of(taking_part, plan_.topology),
                    plan_.options.retries_failed};
  if (!run_rounds(planner, store)) return;

  const auto conclusion = planner.conclusion(store.tests());
  note_what_nodes_did(conclusion, own);
  if (conclusion.tests.empty() && earlier_ && !earlier_->tests.empty()) {
    result_ = earlier_;
    return;
  }
  result_ = result_of_fabric(scope, conclusion, setting_of(fleet, taking_part));
  note_times(*result_, earlier_, began, std::time(nullptr));
}

FabricScope FabricTests::scope_of(const std::vector<NodeResult>& taking_part) const {
  return fabric_scope_of(plan_, mapped(taking_part, [&](const NodeResult& node) {
                           return FabricMember{jobs_.window().nodes().at(node.node),
                                               fmt::format("{} {}", node.gpu_count, node.gpu_model)};
                         }));
}

bool FabricTests::run_rounds(const FabricPlanner& planner, FabricStore& store) {
  for (auto groups = planner.next_round(store.tests()); !groups.empty();
       groups = planner.next_round(store.tests())) {
    const auto round = run_round(std::move(groups), store);
    if (round.empty()) return false;
    store.add_round(round);
    for (const auto& test : round) journal_.jobs.erase(store.key_of(test));
  }
  return true;
}

void FabricTests::note_what_nodes_did(const FabricConclusion& conclusion,
                                      const std::vector<NodeResult*>& own) {
  for (auto* node : own) pairs_.blame(*node, problems_in(conclusion, node->node));
  journal_.save();
  for (const auto& test : conclusion.tests) {
    if (test.stage == FabricStage::pairs) trials_.push_back(pair_trial_of(test));
  }
}

FabricSetting FabricTests::setting_of(const Fleet& fleet, const std::vector<NodeResult>& taking_part) const {
  // A node that this command has tested, and that takes no part, is in MIG mode or the only one of its kind.
  std::set<std::string> not_left_out;
  for (const auto& node : plan_.to_test) not_left_out.insert(node.name);
  for (const auto& node : taking_part) not_left_out.insert(node.node);

  FabricSetting setting{.topology = plan_.topology.kind, .earlier = earlier_};
  for (const auto& node : fleet.nodes) {
    if (node.verdict != Status::skip) setting.all_nodes.push_back(node.node);
    if (node.verdict == Status::pass && !not_left_out.contains(node.node))
      setting.left_out[node.node] = plan_.gpus_by_node.contains(node.node);
  }
  return setting;
}

JobRequest FabricTests::request_for(const GroupTest& group, const FabricStore& store) {
  const auto nodes = mapped(group.nodes, [&](const std::string& node) { return pairs_.reach(node); });
  const auto key = store.key_of(group);
  return {key, group.nodes, [this, nodes, key, folder = store.folder_of(group)] {
            jobs_.earlier_reports().clear_folder(key, true, folder);
            const auto script = script_for_group(plan_, nodes, folder, journal_.job_name(key));
            replace_file(folder / "job.sbatch", script);
            return script;
          }};
}

std::vector<TestedGroup> FabricTests::run_round(std::vector<GroupTest> groups, const FabricStore& store) {
  std::vector<JobRequest> requests;
  std::vector<TestedGroup> tests;
  std::map<std::string, std::size_t> places;
  for (auto& group : groups) {
    group.round = store.next_round();
    places[requests.emplace_back(request_for(group, store)).key] = tests.size();
    tests.push_back({group});
  }
  news_.tell(fmt::format("fabric, round {}: {}", store.next_round(), describe_round(groups)));
  jobs_.run(fmt::format("fabric, round {}", store.next_round()), requests,
            [&](const JobRequest& request, const JobEnd& end) {
              auto& test = tests[places.at(request.key)];
              return judge_group(test, end, store.folder_of(test));
            });
  return interruption_.signal() ? std::vector<TestedGroup>{} : tests;
}

FollowUp FabricTests::judge_group(TestedGroup& test, const JobEnd& end, const fs::path& folder) {
  test.job = end.job;
  const auto output = group_output_in(folder, test);
  if (!output.gap.empty() && may_still_appear(end)) return FollowUp::ask_again;
  if (output.test.status == Status::inconclusive && output.test.lost.empty() && end.was_adopted)
    return FollowUp::resubmit;
  test = output.test;
  if (!output.gap.empty()) {
    test.reason = why_no_result(end, output.gap, folder);
    note_nodes_out_of_service(test, end, folder, jobs_.window().nodes());
  }
  jobs_.tell(fmt::format("{}: {}", describe_group(test),
                         test.status == Status::pass ? describe_figures_of(test) : test.reason));
  return test.status == Status::inconclusive ? FollowUp::forget : FollowUp::keep;
}

}  // namespace gpuvet
