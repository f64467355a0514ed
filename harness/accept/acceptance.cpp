#include "harness/accept/acceptance.hpp"

#include <random>

#include "harness/accept/burn_in_results.hpp"
#include "harness/accept/fabric_tests.hpp"
#include "harness/accept/maintenance.hpp"
#include "harness/accept/network_between_rounds.hpp"
#include "harness/accept/node_results.hpp"
#include "harness/accept/not_returned.hpp"
#include "harness/accept/pair_tests.hpp"
#include "harness/accept/round_jobs.hpp"
#include "harness/base/calendar.hpp"
#include "harness/base/hostlist.hpp"
#include "harness/base/text.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/record/drain_reason.hpp"
#include "harness/record/remember.hpp"
#include "harness/record/service.hpp"
#include "harness/report/files.hpp"
#include "harness/report/read.hpp"
#include "harness/results/summary.hpp"

namespace gpuvet {
namespace {

/// For a drain that was undone because hooks drained at the same moment.
constexpr int most_tries_to_drain = 3;
constexpr double seconds_for_flag = 10;

auto gist_of_result(const NodeResult& result) {
  const auto errors = filtered(result.findings, is_fault);
  const auto codes = mapped(errors, &Finding::code);
  return std::pair{result.verdict, std::set(codes.begin(), codes.end())};
}

class Acceptance {
 public:
  Acceptance(const AcceptancePlan& plan, Journal& journal, NodeControl& nodes,
             ReservationControl& reservations, Interruption& interruption, const AcceptanceNews& news)
      : plan_{plan},
        journal_{journal},
        nodes_{nodes},
        reservations_{reservations},
        interruption_{interruption},
        news_{news} {}

  Accepted run() {
    begin();
    const bool has_finished = attempt([&] { test(); }) && !interruption_.signal();
    // Each step is tried whatever became of those before. The jobs go first, so that none starts on a node
    // that is about to be drained. The reservation goes last, once no untested node needs it.
    if (!has_finished) attempt([&] { jobs_.window().cancel_own_jobs(); });
    attempt([&] { restore_reservation(journal_, reservations_); });
    attempt([&] { note_outages_between_nodes(); });
    for (const auto& node : std::set{waiting_}) attempt([&] { fall_back(node); });
    std::vector<std::string> may_return;
    if (!attempt([&] { may_return = settle_all(); }))
      troubles_.emplace_back("nodes that did not pass may be undrained; run the same command again");
    if (options_.releases_passed && has_finished) attempt([&] { release(may_return); });
    attempt([&] { delete_own_reservation(journal_, reservations_); });
    if (has_finished) attempt([&] { name_nodes_not_returned(); });
    attempt([&] { journal_.save(); });

    const auto outcome = fleet_with_records();
    attempt([&] { write_reports(outcome, options_.out); });
    return {outcome, troubles_,
            has(outcome.nodes, true, [&](const NodeResult& node) { return is_news(node); })};
  }

 private:
  bool attempt(const std::function<void()>& work) {
    try {
      work();
      return true;
    } catch (const std::exception& error) {
      add_trouble(error.what());
      return false;
    }
  }

  void add_trouble(const std::string& trouble) {
    if (!trouble.empty() && !has(troubles_, trouble)) troubles_.push_back(trouble);
  }

  /// Until a node has a new result, the fleet's report shows its failure, or else that it was not reached.
  void begin() {
    troubles_ = plan_.troubles;
    add_trouble(journal_.damage);
    for (const auto& node : plan_.not_to_test) results_[node.node] = node;
    bool replaces_failure = false;
    for (const auto& node : plan_.to_test) {
      to_test_[node.name] = &node;
      waiting_.insert(node.name);
      const auto standing = standing_result(node, plan_, journal_);
      const bool has_failed = standing && standing->verdict == Status::fail;
      results_[node.name] =
          has_failed ? *standing : NodeResult{.node = node.name, .reason = unfinished_reason};
      if (!plan_.due.contains(node.name)) continue;
      journal_.jobs.erase(node.name);
      replaces_failure = replaces_failure || has_failed;
    }
    burn_in_.begin();
    journal_.save();
    recall_earlier_trials();
    if (replaces_failure) jobs_.earlier_reports().keep_fleets_report();
    write_reports(fleet_with_records(), options_.out);
  }

  /// Without a report, the pairs are tried again.
  void recall_earlier_trials() {
    const auto earlier = report_if_readable<Fleet>(options_.out / json_file_name);
    if (!earlier) return;
    earlier_trials_ = earlier->pairs;
    fabric_.recall(earlier->fabric);
  }

  /// It keeps the nodes that an earlier command named and this one does not.
  [[nodiscard]] Fleet fleet() const {
    Fleet now{.interrupted_by = interruption_.signal(), .pairs = pairs_.trials()};
    if (!fabric_.trials().empty()) now.pairs = fabric_.trials();
    now.fabric = fabric_.result();
    for (const auto& [name, result] : plan_.earlier) {
      if (!results_.contains(name)) now.nodes.push_back(result);
    }
    for (const auto& [name, result] : results_) now.nodes.push_back(result);
    for (auto& node : now.nodes) node.waivers = options_.site.rules.for_node(node.node).waivers;
    std::set<std::pair<std::string, std::string>> tried;
    for (const auto& trial : now.pairs) tried.insert(std::minmax(trial.one, trial.other));
    append(now.pairs, filtered(earlier_trials_, [&](const PairTrial& trial) {
             return !tested_now_.contains(trial.one) && !tested_now_.contains(trial.other) &&
                    !tried.contains(std::minmax(trial.one, trial.other));
           }));
    conclude(now);
    return now;
  }

  [[nodiscard]] Fleet fleet_with_records() const {
    auto now = fleet();
    add_what_the_burn_in_knows(now.nodes, journal_, options_.site.rules);
    const auto today = local_day();
    for (auto& node : now.nodes) {
      if (changes_.contains(node.node)) node.change = changes_.at(node.node);
      if (journal_.records.contains(node.node))
        add_what_the_record_knows(node, journal_.records.at(node.node), today);
    }
    now.burn_in = summary_of_burn_in(journal_.burn_in);
    conclude(now);
    if (const auto why = why_not_at_once(journal_.burn_in); !why.empty()) {
      if (now.verdict == Status::pass) now.verdict = Status::inconclusive;
      now.reason += "; " + why;
    }
    return now;
  }

  [[nodiscard]] bool is_news(const NodeResult& node) const {
    if (!node.change.text.empty() || interruption_.signal()) return true;
    // A node that is busy or out of service was not looked at.
    if (node.verdict == Status::skip) return false;
    const auto earlier = plan_.earlier.find(node.node);
    if (earlier != plan_.earlier.end() && gist_of_result(earlier->second) == gist_of_result(node))
      return false;
    return !node.is_kept || node.verdict != Status::pass;
  }

  /// Of those that this command is to test. One that fails in an earlier command's round gets no new job.
  [[nodiscard]] std::vector<SlurmNode> waiting_nodes() const {
    return filtered(plan_.to_test, [&](const SlurmNode& node) { return waiting_.contains(node.name); });
  }

  void test() {
    if (options_.is_retest && !plan_.to_test.empty())
      make_own_reservation(mapped(plan_.to_test, &SlurmNode::name), journal_, reservations_);
    rounds_.follow_earlier_nodes();
    burn_in_.finish_open_round();
    if (interruption_.signal()) return;
    if (options_.resumes) resume();
    if (interruption_.signal()) return;
    for (const auto& node : plan_.without_gpus) {
      learn(journal_.records.at(node.name),
            {.verdict = Status::pass,
             .rules = plan_.terms_for(node.name).rules,
             .reservation_start = plan_.reservation_start},
            std::time(nullptr));
    }
    const auto requests = mapped(waiting_nodes(), [&](const SlurmNode& node) {
      return jobs_.request_for(node.name, {node}, folder_of_node(options_.out, node.name));
    });
    jobs_.run("nodes", requests,
              [&](const JobRequest& request, const JobEnd& end) { return judge_node(request.key, end); });
    if (interruption_.signal()) return;
    jobs_.leave_jobs_in_queue(slurm_);
    run_burn_in();
    if (interruption_.signal()) return;

    // A node that is slow beside the others stays failed, whatever then becomes of them.
    const auto so_far = fleet();
    std::vector<NodeResult*> to_prove;
    for (const auto& node : so_far.nodes) {
      if (!results_.contains(node.node)) continue;
      results_[node.node] = node;
      if (node.verdict == Status::pass && needs_pair_.contains(node.node))
        to_prove.push_back(&results_[node.node]);
    }
    if (options_.tests_fabric) {
      fabric_.run(so_far, to_prove);
    } else if (options_.tries_pairs) {
      pairs_.run(so_far, to_prove);
    }
  }

  void run_burn_in() {
    std::vector<std::string> passed;
    for (const auto& node : plan_.to_test) {
      auto& result = results_.at(node.name);
      if (result.verdict != Status::pass) continue;
      passed.push_back(node.name);
      if (plan_.load_to_come.contains(node.name)) result.is_kept = false;
    }
    burn_in_.run(passed);
  }

  NetworkOutcome test_network_of(const std::vector<std::string>& names) {
    // NCCL does not run in MIG mode.
    const auto able = filtered(names, [&](const std::string& name) { return needs_pair_.contains(name); });
    return test_between_rounds(mapped(able, [&](const std::string& name) { return results_.at(name); }),
                               pairs_, journal_, options_.tries_pairs);
  }

  /// Of the nodes that ended a job between nodes by going down. The burn-in has those of its own time
  /// already.
  void note_outages_between_nodes() {
    for (const auto& [name, shown] : jobs_.window().nodes_that_ended_jobs()) {
      if (!results_.contains(name) ||
          has(results_.at(name).findings, codes::hardware_node_failed, &Finding::code))
        continue;
      auto& result = results_.at(name);
      add_node_failure(result, describe_outage(shown), "in a job between nodes",
                       options_.site.rules.for_node(name).waivers);
      auto& record = journal_.records.at(name);
      const auto* outage = find_by(result.findings, codes::hardware_node_failed, &Finding::code);
      learn(record, {.verdict = result.verdict, .faults = {fault_of(*outage)}, .rules = record.rules},
            std::time(nullptr));
      journal_.jobs.erase(name);
      act_on(result);
    }
  }

  void note_failure_in_burn_in(const NodeResult& failure) {
    auto& result = results_[failure.node];
    // Without a report of its own, a failure knows nothing of the node's GPUs.
    if (failure.gpu_count > 0 || result.gpu_count == 0) result = failure;
    result.verdict = Status::fail;
    result.reason = failure.reason;
    result.findings = failure.findings;
    result.is_kept = false;
    result.simulated = result.simulated || journal_.records.at(failure.node).is_simulated;
    waiting_.erase(failure.node);
    if (options_.drains_failed) drain_at_once(failure.node);
  }

  void resume() {
    auto drained = filtered(waiting_nodes(), [&](const SlurmNode& node) {
      // A failure that stands needs no test.
      return plan_.due.contains(node.name) || results_.at(node.name).verdict != Status::fail ||
             options_.retries_failed;
    });
    append(drained, plan_.without_gpus);
    std::erase_if(drained, [&](const SlurmNode& node) { return !plan_.may_resume(node); });
    if (drained.empty()) return;
    await_maintenance_flag(mapped(drained, &SlurmNode::name), nodes_,
                           [&, deadline = deadline_in(seconds_for_flag)] {
                             return !has_passed(deadline) && !interruption_.sleep_until(deadline_in(0.5));
                           });
    if (interruption_.signal()) return;
    service().resume_for_test(
        mapped(drained, [&](const SlurmNode& node) { return &journal_.records.at(node.name); }),
        std::time(nullptr));
    // After a pass, Slurm no longer shows these words.
    std::map<std::string, std::vector<std::string>> by_words;
    for (const auto& node : drained) {
      const auto reason = without_text(node.reason, text_of_failed_retest);
      by_words[parse_drain_reason(reason).words_of_others].push_back(node.name);
    }
    for (const auto& [words, names] : by_words) {
      news_.tell("resumed into the reservation: " + compress_hostlist(names) +
                 (words.empty() ? "" : ", drained for: " + printable(words)));
    }
  }

  /// The node as Slurm last showed it.
  [[nodiscard]] const SlurmNode& in_slurm(const std::string& node) {
    const auto& seen = jobs_.window().nodes();
    return seen.contains(node) ? seen.at(node) : *to_test_.at(node);
  }

  /// For a node that got no new result. Tells whether it has an earlier one that still holds.
  bool fall_back(const std::string& node) {
    const auto standing = standing_result(in_slurm(node), plan_, journal_);
    if (!standing) return false;
    results_[node] = *standing;
    // A job that is still in the journal is read by the next command.
    if (!journal_.jobs.contains(node)) jobs_.earlier_reports().restore(node);
    return true;
  }

  /// One GPU of AMD may be the processor's own, on a node that has lost several of NVIDIA.
  [[nodiscard]] bool is_amds(const std::string& node, const Report& report) const {
    return !to_test_.at(node)->has_gpu_type && amd_gpus_in(report) >= std::min(to_test_.at(node)->gpus, 2);
  }

  NodeResult result_of_job(const std::string& node, const JobEnd& end, const JobOutput& output) {
    auto result = result_of_report(node, end, output);
    const auto outage = outage_during(end, output, in_slurm(node));
    if (outage.empty() || (!output.report && was_refused_by_prolog(node, end))) return result;
    result.simulated = result.simulated || output.is_simulated;
    if (output.started != 0) result.started = utc_time(output.started);
    add_node_failure(result, outage, "in its test job " + end.job,
                     options_.site.rules.for_node(node).waivers);
    return result;
  }

  NodeResult result_of_report(const std::string& node, const JobEnd& end, const JobOutput& output) {
    const auto& report = output.report;
    if (!report) {
      NodeResult result{.node = node,
                        .reason = why_no_result(end, output.gap, folder_of_node(options_.out, node)),
                        .job = end.job};
      if (end.was_refused) result.findings.push_back(finding(codes::scheduler_request_rejected, end.trouble));
      if (was_refused_by_prolog(node, end)) {
        result.verdict = Status::fail;
        result.findings.push_back(
            finding(codes::scheduler_prolog_failed, "the prolog refused the test job {}", end.job)
                .advising(Action::resume,
                          "gpuvet's prolog refuses a broken GPU. The slurmd log has the cause, and `gpuvet "
                          "hook health` on the node names a GPU's fault. For `gpuvet ticket`, run `gpuvet "
                          "run --level quick --out DIR` there. After the repair, test the node again."));
      }
      return result;
    }
    auto result = summarise(*report);
    if (is_amds(node, *report)) {
      result.verdict = Status::skip;
      result.reason = "its GPUs are AMD's";
      result.findings.clear();
    }
    if (!end.trouble.empty() && (result.verdict == Status::pass || report->interrupted_by)) {
      if (result.verdict == Status::pass) result.verdict = Status::inconclusive;
      result.reason = fmt::format("{}; its report says: {}", end.trouble, result.reason);
    }
    if (result.verdict != Status::pass) return result;
    if (const auto why = why_pass_is_too_narrow(journal_.records.at(node), *report, options_); !why.empty()) {
      result.verdict = Status::inconclusive;
      result.reason = why;
    }
    return result;
  }

  [[nodiscard]] bool was_refused_by_prolog(const std::string& node, const JobEnd& end) {
    const auto& now = in_slurm(node);
    return !end.job.empty() && !end.never_started && now.is("DRAIN") &&
           is_reason_of_failed_script(now.reason) && now.reason.starts_with("Prolog");
  }

  /// Someone may have replaced the reason for which another command had drained the node.
  void note_quoted_texts(const std::string& node, const Report& report) {
    auto& record = journal_.records.at(node);
    for (const auto& text : texts_quoted_in(report, record.reason_before_test.has_value())) {
      if (!contains(record.reason_before_test.value_or(""), text)) note_reason_to_answer(record, text);
    }
  }

  FollowUp judge_node(const std::string& node, const JobEnd& end) {
    const auto output =
        end.job.empty() ? JobOutput{} : job_output_in(folder_of_node(options_.out, node), node, end.job);
    if (!output.report && !end.never_started && may_still_appear(end)) return FollowUp::ask_again;
    if (output.report && journal_.tests[node].learned_job != end.job) note_quoted_texts(node, *output.report);
    auto result = result_of_job(node, end, output);
    result.is_kept = end.was_adopted && journal_.tests[node].learned_job == end.job;
    const bool is_final = result.verdict != Status::inconclusive;
    if (!is_final && end.was_adopted) return FollowUp::resubmit;
    // The node may have booted for this very job.
    if (!result.is_kept)
      note_slurms_view(journal_.records.at(node), in_slurm(node), std::time(nullptr), false);
    if (output.report || is_final)
      learn_result(result, output.report ? &*output.report : nullptr, plan_, journal_);
    // An earlier command's job may have been judged by other rules, or before a boot.
    if (end.was_adopted && !result.is_kept && is_out_of_date(node, result)) return FollowUp::resubmit;

    waiting_.erase(node);
    if (!is_final) return judge_node_without_result(node, end, result);
    if (!result.is_kept) tested_now_.insert(node);
    auto& record = journal_.records.at(node);
    const bool has_pairs = result.verdict == Status::pass && !has_mig(output.report->gpus);
    if (has_pairs) needs_pair_.insert(node);
    // NCCL does not run in MIG mode.
    if (result.verdict == Status::pass)
      record.owes_pair = has_pairs && (record.owes_pair || options_.tries_pairs);
    results_[node] = result;
    if (!result.is_kept) act_on(result);

    const auto* cause = find_by(result.findings, Severity::error, &Finding::severity);
    jobs_.tell(fmt::format("{} {}{}: {}", node, result.verdict, result.is_kept ? " (kept)" : "",
                           result.verdict == Status::fail && cause != nullptr ? cause->code : result.reason));
    return FollowUp::keep;
  }

  void act_on(const NodeResult& result) {
    if (result.verdict == Status::fail) burn_in_.note_failed_test(result.node);
    // A drained node could not have the burn-in that may close its faults.
    if (result.verdict == Status::pass && options_.burn_in.seconds > 0) return;
    if (options_.drains_failed && !faults_that_drain(journal_.records.at(result.node), local_day()).empty())
      drain_at_once(result.node);
  }

  [[nodiscard]] bool is_out_of_date(const std::string& node, const NodeResult& result) {
    const auto& record = journal_.records.at(node);
    const auto terms = plan_.terms_for(node);
    if (result.verdict == Status::pass) return !has_current_pass(record, in_slurm(node), terms);
    return result.verdict == Status::fail && (record.last_test->rules != terms.rules || options_.is_retest);
  }

  FollowUp judge_node_without_result(const std::string& node, const JobEnd& end, const NodeResult& result) {
    journal_.jobs.erase(node);
    const bool is_postponed = end.never_started && options_.limits.takes_only_idle;
    const bool was_not_run = end.never_started || end.was_refused;
    if ((was_not_run || results_.at(node).verdict == Status::fail) && fall_back(node)) {
      jobs_.tell(fmt::format("{} keeps its earlier result: {}", node, result.reason));
      if (!is_postponed) add_trouble(fmt::format("{} was not tested again: {}", node, result.reason));
      return FollowUp::forget;
    }
    results_[node] = is_postponed ? postponed(node, end.trouble) : result;
    jobs_.tell(is_postponed ? node + " " + results_[node].reason
                            : fmt::format("{} {}: {}", node, result.verdict, result.reason));
    return FollowUp::forget;
  }

  NodeService service() {
    return {nodes_, [this] { journal_.save(); },
            [this, tries = 0]() mutable {
              std::random_device random;
              interruption_.sleep_until(deadline_in(std::uniform_real_distribution{0.0, 1.5}(random)));
              return ++tries < most_tries_to_drain;
            }};
  }

  void settle(std::vector<NodeCase>& cases) {
    const auto note_changes = [&] {
      for (const auto& one : cases) {
        const auto& record = *one.record;
        if ((one.was_drained || one.was_reworded) && record.drain)
          changes_[record.node] = NodeChange::drained(record.drain->reason);
        if (one.was_resumed) changes_[record.node] = NodeChange::resumed();
      }
    };
    try {
      service().settle(cases);
    } catch (...) {
      note_changes();
      throw;
    }
    note_changes();
  }

  /// Users' jobs must not start there while the other nodes are tested.
  void drain_at_once(const std::string& node) {
    std::vector<NodeCase> cases{{&journal_.records.at(node), plan_.terms_for(node)}};
    if (cases.front().record->reason_before_test) return;
    try {
      settle(cases);
    } catch (const std::runtime_error&) {
      return;  // settle_all() tries again, and says what went wrong.
    }
  }

  /// Gives the nodes that may return to service.
  std::vector<std::string> settle_all() {
    std::vector<NodeCase> cases;
    std::map<std::string, Status> verdicts;
    for (const auto& node : fleet_with_records().nodes) verdicts[node.node] = node.verdict;
    for (const auto& node : plan_.without_gpus) verdicts[node.name] = Status::pass;
    bool needs_slurm = options_.releases_passed;
    for (auto& [name, record] : journal_.records) {
      // A command that was killed may have left work on nodes that this one does not name.
      const bool is_unfinished = record.reason_before_test || record.drain_to_make || record.is_to_undrain ||
                                 (record.drain && record.drain->is_provisional);
      if (!results_.contains(name) && !is_unfinished) continue;
      auto& one = cases.emplace_back(NodeCase{&record, plan_.terms_for(name)});
      one.terms.ends_tests = true;
      one.terms.may_drain = one.terms.may_drain || record.drain_to_make;
      one.terms.has_objection = !results_.contains(name) || verdicts.at(name) != Status::pass;
      needs_slurm = needs_slurm || is_unfinished || (one.terms.may_drain && !record.faults.empty());
    }
    if (!needs_slurm) return {};
    // Whether a pass under load was lacking can be told only while the node is still resumed for its test.
    for (const auto& node : fleet_with_records().nodes) {
      if (!results_.contains(node.node)) continue;
      const auto& record = journal_.records.at(node.node);
      if (lacks_pass_under_load(record) || burn_in_that_reason_needs(record) > record.burn_in_passed)
        results_[node.node] = node;
    }
    settle(cases);
    for (const auto& one : cases) {
      add_trouble(one.held_back);
      if (!one.held_back.empty()) journal_.held_back.insert(one.record->node);
    }
    return mapped(filtered(cases, &NodeCase::may_return),
                  [](const NodeCase& one) { return one.record->node; });
  }

  void release(const std::vector<std::string>& nodes) {
    for (const auto& node : release_nodes(nodes, options_.reservation, journal_, reservations_))
      changes_[node].add_release_from(options_.reservation);
  }

  void name_nodes_not_returned() {
    if (!options_.releases_passed && !options_.is_retest) return;
    const auto named = filtered(fleet_with_records().nodes,
                                [&](const NodeResult& node) { return results_.contains(node.node); });
    for (const auto& why : why_not_returned(named, options_, nodes_, reservations_)) add_trouble(why);
  }

  const AcceptancePlan& plan_;
  const AcceptOptions& options_ = plan_.options;
  Journal& journal_;
  NodeControl& nodes_;
  ReservationControl& reservations_;
  Interruption& interruption_;
  const AcceptanceNews& news_;
  /// No signal cuts its calls short.
  Slurm slurm_;
  TestJobs jobs_{plan_, journal_, interruption_, news_};
  PairTests pairs_{plan_, journal_, jobs_, reservations_, interruption_, news_};
  RoundJobs rounds_{plan_,
                    journal_,
                    jobs_,
                    interruption_,
                    news_,
                    {[this](const std::vector<std::string>& names) { return test_network_of(names); },
                     [this](const NodeResult& failure) { note_failure_in_burn_in(failure); },
                     [this] { attempt([&] { write_reports(fleet_with_records(), options_.out); }); }}};
  BurnInRun burn_in_{plan_, journal_, rounds_};
  FabricTests fabric_{plan_, journal_, jobs_, pairs_, interruption_, news_};

  std::map<std::string, const SlurmNode*> to_test_;
  /// Of the nodes that this command names.
  std::map<std::string, NodeResult> results_;
  /// The nodes whose jobs have not been judged yet, and those that have a new result.
  std::set<std::string> waiting_;
  std::set<std::string> tested_now_;
  std::set<std::string> needs_pair_;
  std::vector<PairTrial> earlier_trials_;
  /// What was done to each node in Slurm.
  std::map<std::string, NodeChange> changes_;
  std::vector<std::string> troubles_;
};

}  // namespace

Accepted accept(const AcceptancePlan& plan, Journal& journal, NodeControl& nodes,
                ReservationControl& reservations, Interruption& interruption, const AcceptanceNews& news) {
  return Acceptance{plan, journal, nodes, reservations, interruption, news}.run();
}

}  // namespace gpuvet
