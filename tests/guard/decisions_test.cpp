// Whose fault a failure is, and whether the job is requeued.
#include "harness/guard/decisions.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "harness/base/hostlist.hpp"
#include "harness/guard/all_reduce_search.hpp"
#include "harness/guard/guard_report.hpp"
#include "harness/guard/guarded_command.hpp"
#include "harness/guard/job_check.hpp"
#include "harness/guard/node_tasks.hpp"
#include "harness/guard/shared_log.hpp"
#include "harness/judge/verdict.hpp"
#include "harness/model/catalogue.hpp"

namespace gpuvet {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Finding seen_on(const FindingType& type, const std::string& node) {
  auto found = finding(type, "seen");
  found.subject.node = node;
  return found;
}

Report log_saying(Owner owner, const FindingType& cause, const std::string& node = "") {
  return {.findings = {seen_on(cause, node)}, .owner = owner};
}

FailureFacts two_nodes_with(std::optional<Report> log) {
  return {.nodes = {"n1", "n2"}, .log = std::move(log)};
}

RequeueFacts running_batch_job() {
  return {.is_batch_job = true,
          .components = {{.id = "7",
                          .settings = {.state = "RUNNING",
                                       .allows_requeue = true,
                                       .partition = "gpu",
                                       .excluded = {"n9"},
                                       .nodes = {"n1", "n2"}},
                          .nodes_of_partition = expand_hostlist("n[1-3,9]")}}};
}

TEST(GuardBlame, ABrokenNodeExplainsATimeoutOrACudaErrorButNotAPythonError) {
  const auto with_bad_n2 = [](Owner owner, const FindingType& cause) {
    auto facts = two_nodes_with(log_saying(owner, cause, "n1"));
    facts.faults["n2"] = {seen_on(codes::hardware_xid, "n2")};
    return assign_blame(facts);
  };
  EXPECT_THAT(with_bad_n2(Owner::unknown, codes::nccl_timeout).nodes, ElementsAre("n2"));
  EXPECT_THAT(with_bad_n2(Owner::job, codes::runtime_application_fault).nodes, ElementsAre("n2"));
  EXPECT_THAT(with_bad_n2(Owner::node, codes::hardware_nvlink).nodes, ElementsAre("n2"));
  EXPECT_EQ(with_bad_n2(Owner::job, codes::runtime_program_error).owner, Owner::job);
}

TEST(GuardBlame, ALogNamesANodeOnlyByTheDriversOwnWord) {
  const auto named = [](const FindingType& cause, const std::string& node) {
    return assign_blame(two_nodes_with(log_saying(Owner::node, cause, node))).nodes;
  };
  EXPECT_THAT(named(codes::hardware_ecc_uncorrectable, "n2.cluster.example"), ElementsAre("n2"));
  EXPECT_THAT(named(codes::hardware_ecc_uncorrectable, ""), IsEmpty());
  EXPECT_THAT(named(codes::hardware_ecc_uncorrectable, "n7"), IsEmpty());
  EXPECT_THAT(named(codes::nccl_timeout, "n2"), IsEmpty());
}

TEST(GuardBlame, WhatWasWatchedCounts) {
  auto facts = two_nodes_with(log_saying(Owner::unknown, codes::nccl_timeout));
  EXPECT_EQ(assign_blame(facts).owner, Owner::unknown);
  facts.watched = {seen_on(codes::nccl_rank_unresponsive, "n2")};
  EXPECT_EQ(assign_blame(facts).owner, Owner::unknown);
  facts.watched = {seen_on(codes::nccl_rank_behind, "n2")};
  EXPECT_EQ(assign_blame(facts).owner, Owner::job);
  facts.watched.push_back(seen_on(codes::hardware_fallen_off_bus, "n1"));
  EXPECT_THAT(assign_blame(facts).nodes, ElementsAre("n1"));
}

TEST(GuardBlame, AFaultUnderACommandThatSucceedsIsTheNodes) {
  GuardStory story{.nodes = {"n1", "n2"}, .status = ExitStatus{}};
  EXPECT_EQ(story.blame().owner, Owner::none);
  story.watched = {seen_on(codes::hardware_ecc_uncorrectable, "n2")};
  EXPECT_EQ(story.blame().owner, Owner::node);
  EXPECT_FALSE(story.has_failed());
}

TEST(GuardBlame, ALogOfAWholeArrayIsNotOneTasks) {
  const OwnJob task{.components = {{.number = "715"}}, .id = "712_3"};
  for (const char* log : {"/lab/all.out", "/lab/712.out", "/lab13/llama30.out"})
    EXPECT_TRUE(is_log_of_whole_array(log, task)) << log;
  for (const char* log : {"/lab/slurm-712_3.out", "/lab/715.out", "/lab/003/log"})
    EXPECT_FALSE(is_log_of_whole_array(log, task)) << log;
  EXPECT_FALSE(is_log_of_whole_array("/lab/all.out", {.components = {{.number = "715"}}, .id = "715"}));
}

TEST(GuardRequeue, EachRefusalSaysWhy) {
  const Blame bad_n2{.owner = Owner::node, .nodes = {"n2"}};
  EXPECT_THAT(plan_requeue(bad_n2, running_batch_job()).exclusions,
              ElementsAre(testing::Pair("7", "n[2,9]")));
  const auto why_not = [&](const std::function<void(JobSettings&)>& change) {
    auto job = running_batch_job();
    change(job.components.front().settings);
    return plan_requeue(bad_n2, job).why_not;
  };
  EXPECT_THAT(why_not([](JobSettings& job) { job.allows_requeue = false; }), HasSubstr("--no-requeue"));
  EXPECT_THAT(why_not([](JobSettings& job) { job.required = {"n2"}; }), HasSubstr("--nodelist names n2"));
  EXPECT_EQ(why_not([](JobSettings& job) { job.required = {"n1"}; }), "");
  EXPECT_EQ(why_not([](JobSettings& job) { job.restarts = 2; }), "");
  EXPECT_THAT(why_not([](JobSettings& job) { job.restarts = 3; }), HasSubstr("3 times"));
  EXPECT_THAT(why_not([](JobSettings& job) { job.state = "COMPLETING"; }), HasSubstr("COMPLETING"));
  EXPECT_THAT(why_not([](JobSettings& job) { job.excluded = {"n3", "n9"}; }), HasSubstr("too few nodes"));
  EXPECT_THAT(plan_requeue(bad_n2, {}).why_not, HasSubstr("batch script"));
}

void add_what_nodes_show(FailureFacts& facts, const std::vector<std::string>& broken, std::mt19937& random) {
  for (const auto& node : facts.nodes) {
    if (has(broken, node)) facts.faults[node] = {seen_on(codes::hardware_xid, node)};
    if (random() % 4 == 0) facts.watched.push_back(seen_on(codes::nccl_rank_unresponsive, node));
    if (random() % 4 == 0) facts.other_errors.push_back(seen_on(codes::nccl_timeout, node));
  }
}

TEST(GuardRequeue, ThePromisesHoldInEverySeededLifeOfAJob) {
  int requeues_in_all = 0;
  for (unsigned seed = 0; seed < 2000; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random{seed};
    const auto one_in = [&](unsigned count) { return random() % count == 0; };
    const auto some_of = [&](const std::vector<std::string>& nodes, unsigned count) {
      return filtered(nodes, [&](const std::string&) { return one_in(count); });
    };
    const auto cluster = expand_hostlist("n[1-12]");
    const auto broken = some_of(cluster, 3);
    const bool has_bug = one_in(5);
    const std::size_t size = 1 + (random() % 5);
    JobSettings job{.allows_requeue = !one_in(8), .excluded = some_of(cluster, 8)};
    for (bool runs_again = true; runs_again; ++job.restarts) {
      job.nodes = filtered(cluster, [&](const std::string& node) { return !has(job.excluded, node); });
      ASSERT_TRUE(job.restarts == 0 || job.nodes.size() >= size) << "it would wait for ever";
      std::ranges::shuffle(job.nodes, random);
      job.nodes.resize(std::min(size, job.nodes.size()));
      job.state = one_in(10) ? "COMPLETING" : "RUNNING";
      job.required = some_of(job.nodes, 10);

      // Healthy nodes print errors too.
      FailureFacts facts{.nodes = job.nodes, .candidates = some_of(job.nodes, 4)};
      facts.log = has_bug
                      ? log_saying(Owner::job, codes::runtime_program_error)
                      : log_saying(Owner::node, codes::nccl_timeout, cluster.at(random() % cluster.size()));
      add_what_nodes_show(facts, broken, random);
      const auto blame = assign_blame(facts);
      for (const auto& node : blame.nodes) ASSERT_TRUE(has(broken, node) && has(job.nodes, node));
      ASSERT_EQ(blame.nodes.size(), has_bug ? 0 : facts.faults.size());

      const auto plan = plan_requeue(blame, {.is_batch_job = true, .components = {{"7", job, cluster}}});
      runs_again = plan.why_not.empty();
      ASSERT_EQ(plan.exclusions.empty(), !runs_again);
      if (!runs_again) break;
      ++requeues_in_all;
      ASSERT_TRUE(!has_bug && job.allows_requeue && job.state == "RUNNING" && job.restarts < 3);
      append(job.excluded, blame.nodes);
      ASSERT_THAT(expand_hostlist(plan.exclusions.at("7")), testing::UnorderedElementsAreArray(job.excluded));
      for (const auto& node : job.required) ASSERT_FALSE(has(job.excluded, node));
    }
  }
  EXPECT_GT(requeues_in_all, 500);
}

/// Every node of a group sees its all-reduce fail.
std::vector<Report> all_reduce_over(const Group& nodes, bool fails) {
  return mapped(nodes, [&](const std::string& node) {
    Report report{.node = node, .checks = {{.name = "nccl.between_nodes", .status = Status::pass}}};
    if (fails)
      report.checks = {{.name = "nccl.between_nodes",
                        .status = Status::fail,
                        .findings = {finding(codes::nccl_timeout, "it hung")}}};
    conclude(report, {});
    return report;
  });
}

TEST(GuardSearch, OnlyTheNodeThatSpoilsTheAllReduceFailsAndIsExcluded) {
  for (int count = 2; count <= 17; ++count) {
    const auto nodes = expand_hostlist(fmt::format("n[1-{}]", count));
    for (const auto& bad : nodes) {
      SCOPED_TRACE(fmt::format("{} of {}", bad, count));
      JobCheck check{.reports = all_reduce_over(nodes, true)};
      int rounds = 0;
      const auto found = search_all_reduce(check.reports, [&](const std::vector<Group>& groups) {
        ++rounds;
        return mapped(groups, [&](const Group& group) { return all_reduce_over(group, has(group, bad)); });
      });
      check.spoilers = found.spoilers;
      EXPECT_LE(rounds, std::log2(count) + 2);
      EXPECT_EQ(found.candidates, count == 2 ? nodes : Group{});
      EXPECT_EQ(mapped(check.faults_of_nodes(), [](const auto& entry) { return entry.first; }),
                count == 2 ? Group{} : Group{bad});
      for (const auto& node : check.fleet().nodes)
        EXPECT_EQ(node.verdict, count == 2 || node.node == bad ? Status::fail : Status::pass);
    }
  }
}

TEST(GuardSearch, AFaultBetweenSoundPairsStillFailsAndBlamesNoNode) {
  JobCheck check{.reports = all_reduce_over(expand_hostlist("n[1-4]"), true)};
  check.spoilers = search_all_reduce(check.reports, [](const std::vector<Group>& groups) {
                     return mapped(groups, [](const Group& group) { return all_reduce_over(group, false); });
                   }).spoilers;
  EXPECT_EQ(check.fleet().verdict, Status::fail);
  EXPECT_THAT(check.faults_of_nodes(), IsEmpty());
}

TEST(GuardSignals, EachSignalReachesTheCommandOnce) {
  for (unsigned seed = 0; seed < 500; ++seed) {
    std::mt19937 random{seed};
    SignalRelay relay;
    std::map<int, int> sent_to_guard_alone;
    std::map<int, int> passed_on;
    double now = 0;
    const auto pass_time = [&](double seconds) {
      now += seconds;
      for (const int signal : relay.take_due(now)) ++passed_on[signal];
    };
    for (int event = 0; event < 20; ++event) {
      const int signal = random() % 2 == 0 ? SIGINT : SIGTERM;
      const auto kind = random() % 3;
      // Slurm signals a job's processes one after the other, in any order.
      if (kind == 0) relay.witness_got(signal, now);
      if (kind != 0) relay.guard_got(signal, now);
      pass_time(SignalRelay::patience * static_cast<double>(random() % 9) / 10);
      if (kind == 0) relay.guard_got(signal, now);
      if (kind == 1) relay.witness_got(signal, now);
      if (kind == 2) ++sent_to_guard_alone[signal];
      pass_time(SignalRelay::patience * static_cast<double>(random() % 3));
    }
    pass_time(1);
    EXPECT_EQ(passed_on, sent_to_guard_alone) << seed;
  }
}

TEST(GuardTasks, MessagesSurviveMixedLinesAndAnyCut) {
  const Message long_one{{"text", std::string(5000, '\xff') + "\n end\n"}};
  const Message short_one{{"number", 7}};
  const auto lines = lines_of_message("n1", long_one);
  const auto middle = lines.find('\n') + 1;
  const auto mixed = "a banner " + lines.substr(0, middle) + "noise\n" + lines_of_message("n2", short_one) +
                     "@gpuvet n3 zz\n@gpuvet n3 end\n" + lines.substr(middle);
  for (const std::size_t piece : {1U, 13U, 100000U}) {
    NodeMessageReader reader;
    std::vector<std::pair<std::string, Message>> heard;
    for (std::size_t at = 0; at < mixed.size(); at += piece)
      append(heard, reader.feed(mixed.substr(at, piece)));
    ASSERT_EQ(heard.size(), 2U);
    EXPECT_TRUE(heard[0].first == "n2" && heard[0].second == short_one);
    EXPECT_TRUE(heard[1].first == "n1" && heard[1].second == long_one);
  }
}

TEST(GuardOwnJob, OnlyABatchScriptOrAnSallocShellSpeaksForTheJob) {
  const auto job_with = [](Environment more) {
    more.insert({{"SLURM_JOB_ID", "12"}, {"SLURM_JOB_NODELIST", "n[1-2]"}});
    return own_job_in(more);
  };
  using enum OwnJob::Place;
  EXPECT_EQ(own_job_in({}).place, own_node);
  EXPECT_EQ(job_with({}).place, salloc_shell);
  EXPECT_EQ(job_with({{"SLURMD_NODENAME", "n1"}}).place, batch_script);
  EXPECT_EQ(job_with({{"SLURMD_NODENAME", "n1"}, {"SLURM_STEP_ID", "0"}}).place, own_node);
  EXPECT_EQ(job_with({{"SLURMD_NODENAME", "n1"}, {"SLURM_STEP_ID", "4294967290"}}).place, salloc_shell);
  EXPECT_EQ(job_with({{"SLURMD_NODENAME", "n1"}, {"OMPI_COMM_WORLD_RANK", "0"}}).place, own_node);
  // `scontrol requeue 12` would requeue the whole array.
  EXPECT_EQ(job_with({{"SLURM_ARRAY_JOB_ID", "12"}, {"SLURM_ARRAY_TASK_ID", "3"}}).id, "12_3");
}

TEST(NarrowMask, OnlyOneThatNamesSomeOfTheJobsGpusIsAChoice) {
  EXPECT_EQ(gpus_chosen_by("1", 2), 1U);
  EXPECT_EQ(gpus_chosen_by("GPU-1a,GPU-2b", 8), 2U);
  for (const char* mask : {"0,1", "0,1,2", ""}) EXPECT_FALSE(gpus_chosen_by(mask, 2)) << mask;
  EXPECT_FALSE(gpus_chosen_by(std::nullopt, 2));
  EXPECT_FALSE(gpus_chosen_by("0", 0));
}

}  // namespace
}  // namespace gpuvet
