// The pure rules of a burn-in: durations, rounds, outages, heat, and what closes its faults.
#include <gmock/gmock.h>

#include "harness/accept/burn_in.hpp"
#include "harness/accept/burn_in_heat.hpp"
#include "harness/accept/burn_in_results.hpp"
#include "harness/accept/node_failure.hpp"
#include "harness/accept/node_results.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/model/duration.hpp"
#include "harness/platform/slurm/partitions.hpp"
#include "harness/record/drain_reason.hpp"
#include "harness/record/remember.hpp"
#include "harness/record/service.hpp"
#include "tests/accept/invented_round.hpp"
#include "tests/record/memory_slurm.hpp"

namespace gpuvet::test {
namespace {

using testing::HasSubstr;

TEST(BurnInDuration, IsReadAsPeopleTypeIt) {
  for (const char* text : {"90m", " 90 M\r\n", "1.5h", "1,5 h", "1h30m", "1 hour 30 minutes", "5400s",
                           "90min", "01:30:00", "0-01:30", ".0625d"})
    EXPECT_EQ(burn_in_seconds_from(text), 5400) << text;
  for (const char* text : {"72h", "72 Hours", "3d", "3 days", "72:00:00", "3-00:00:00", "3-0"})
    EXPECT_EQ(burn_in_seconds_from(text), 72 * 3600) << text;
  for (const char* text : {"", "72", "12:30", "1,500s", "-1h", "0s", "0.2s", "h", "1h30", "30m1h", "1h1h",
                           "1e3s", "nanh", "500ms", "1 month", "31d", "99999999999999999999h"})
    EXPECT_THROW(burn_in_seconds_from(text), UsageError) << text;
  for (const std::int64_t seconds : {0, 59, 60, 3601, 5400, 259200})
    EXPECT_EQ(parse_duration(describe_duration(seconds)), seconds);
}

TEST(BurnInRounds, FitTheTimeLimitAndAddUpToTheDuration) {
  for (const std::int64_t seconds : {1, 2, 90, 3600, 7201, 50'000}) {
    for (const int minutes : {1, 2, 30, 60, 1440}) {
      const auto schedule = schedule_burn_in({.seconds = seconds}, minutes);
      EXPECT_LE(schedule.minutes, minutes);
      EXPECT_LE(schedule.seconds_per_round + 30, 60 * schedule.minutes);
      EXPECT_LE(schedule.seconds_per_round, 3600);
      EXPECT_GE(schedule.rounds_for(seconds) * schedule.seconds_per_round, seconds);
    }
  }
  EXPECT_EQ(schedule_burn_in({.seconds = 259200}, std::nullopt).rounds_for(259200), 72);
  EXPECT_EQ(schedule_burn_in({.seconds = 90}, std::nullopt).rounds_for(90), 3);
  EXPECT_THROW(schedule_burn_in({.seconds = 7200, .seconds_per_round = 3600}, 60), UsageError);
  EXPECT_THROW(schedule_burn_in({.seconds = 259200, .seconds_per_round = 1}, std::nullopt), UsageError);
  EXPECT_THROW(schedule_burn_in({.seconds = 30, .pulse = 5}, std::nullopt), UsageError);
  EXPECT_EQ(parse_time_limits(
                "PartitionName=a\n   DefaultTime=00:05:00\n   MaxNodes=2 MaxTime=1-12:00:00 MinNodes=0\n\n"
                "PartitionName=b\n   MaxTime=UNLIMITED\n\nPartitionName=c\n   MaxTime=00:30:00\n"),
            (std::map<std::string, int>{{"a", 2160}, {"c", 30}}));
}

TEST(Outages, ANodeIsBlamedOnlyForWhatHappenedInItsJob) {
  const SlurmNode idle{.state = "IDLE", .booted = 100};
  const SlurmNode rebooted{.state = "IDLE", .booted = 2000};
  const SlurmNode down{.state = "DOWN+NOT_RESPONDING", .reason = "Not responding"};
  const JobOutput cut_off{.started = 1000, .was_cut_off = true, .has_log = true};
  const JobOutput ended{.started = 1000, .has_log = true};
  const JobEnd forgotten{.job = "1"};
  const JobEnd node_fail{.job = "1", .state = "NODE_FAIL"};

  EXPECT_EQ(outage_during(node_fail, ended, idle), "went down");
  EXPECT_EQ(outage_during(node_fail, {}, down), "went down (Not responding)");
  EXPECT_EQ(outage_during(forgotten, cut_off, rebooted), "rebooted");
  EXPECT_EQ(outage_during(forgotten, cut_off, down), "went down (Not responding)");
  EXPECT_EQ(outage_during(forgotten, {.log_tells_of_node_failure = true}, idle), "went down");

  EXPECT_EQ(outage_during(forgotten, cut_off, idle), "");
  EXPECT_EQ(outage_during(forgotten, ended, rebooted), "");
  EXPECT_EQ(outage_during({.job = "1", .state = "COMPLETED"}, ended, down), "");
  EXPECT_EQ(outage_during({.job = "1", .state = "CANCELLED"}, cut_off, rebooted), "");
  EXPECT_EQ(outage_during({.job = "1", .never_started = true}, {}, down), "");
  EXPECT_EQ(outage_during(node_fail, {}, {.state = "IDLE+DRAIN", .reason = "Prolog error"}), "");
  EXPECT_EQ(outage_during(node_fail, {}, {.state = "DOWN", .reason = "ResumeTimeout reached"}), "");
}

TEST(Outages, BetweenJobsOnlyAnUnaskedBootCounts) {
  const auto outage_in = [](const std::vector<std::pair<std::string, std::int64_t>>& looks) {
    OutageWatch watch;
    watch.follow("n1");
    for (const auto& [state, booted] : looks)
      watch.look({{"n1", {.state = state, .booted = booted}}, {"n2", {.state = "DOWN"}}});
    auto outages = watch.take();
    return outages.contains("n2") ? "n2 was not followed" : outages["n1"];
  };
  EXPECT_EQ(outage_in({{"IDLE", 100}, {"DOWN", 100}, {"IDLE", 100}}), "went down");
  EXPECT_EQ(outage_in({{"IDLE", 100}, {"UNKNOWN", 0}, {"IDLE", 900}}), "rebooted");
  EXPECT_EQ(outage_in({{"IDLE", 100}, {"UNKNOWN", 0}, {"IDLE+NOT_RESPONDING", 0}, {"IDLE+DRAIN", 102}}), "");
  EXPECT_EQ(outage_in({{"IDLE", 100}, {"IDLE+POWERED_DOWN", 100}, {"IDLE", 900}}), "");
  EXPECT_EQ(outage_in({{"IDLE", 100}, {"DOWN+REBOOT_ISSUED", 100}, {"IDLE", 900}}), "");
}

/// A whole burn-in of four rounds, in which each job ends with a pass.
class FourRounds : public testing::Test, private BurnInCluster {
 protected:
  struct Figures {
    std::vector<double> tflops{300, 297, 299, 296};
    double celsius = 65;
  };

  /// Gives the results of n1 to n5.
  std::vector<NodeResult> burn_in() {
    AcceptancePlan plan{.options = {.burn_in = {.seconds = 400}}, .burn_in = {100}};
    const std::vector<std::string> names{"n1", "n2", "n3", "n4", "n5"};
    for (const auto& name : names) {
      plan.gpus_by_node[name] = 2;
      journal.records[name].node = name;
    }
    BurnInRun run{plan, journal, *this};
    run.begin();
    run.run(names);
    auto results = mapped(names, [&](const std::string& name) {
      NodeResult result{.node = name, .verdict = Status::pass};
      add_what_the_record_knows(result, journal.records.at(name), "2026-01-01");
      return result;
    });
    add_what_the_burn_in_knows(results, journal, {});
    return results;
  }

  /// A later command in the same folder, in which these nodes pass their own checks.
  void command_without_burn_in(const std::vector<std::string>& names) {
    const AcceptancePlan plan{};
    BurnInRun run{plan, journal, *this};
    run.begin();
    run.run(names);
  }

  static std::string gist_of(const std::vector<NodeResult>& results) {
    std::string gist;
    for (const auto& result : results) {
      if (result.verdict != Status::pass) gist += fmt::format("{} {}; ", result.node, result.verdict);
      for (const auto& found : result.findings)
        gist += fmt::format("{} {} {} {}; ", result.node, found.severity, found.code, found.action);
    }
    return gist;
  }

  std::map<std::string, Figures> figures;
  std::set<std::string> without_jobs;
  bool takes_turns = false;
  std::vector<Finding> warnings_of_n5;
  /// What follows round 2.
  NetworkOutcome network;
  JournalEntries journal;

 private:
  void run_round(const BurnInRound& round, const std::vector<std::string>& nodes,
                 const std::string& /*title*/, const Take& take) override {
    std::int64_t start = round.started;
    for (const auto& name : nodes) {
      if (without_jobs.contains(name) && round.number > 1) {
        take(name, {.trouble = "the node is IDLE+DRAIN"});
        continue;
      }
      const auto& own = figures[name];
      auto report =
          invented_round(name, 100, own.tflops.at(static_cast<std::size_t>(round.number - 1)), own.celsius);
      if (name == "n5" && round.number > 1) report.findings = warnings_of_n5;
      if (takes_turns) start += 200;
      report.started = utc_time(start);
      take(name, {"1", report});
    }
  }
  void collect_round(const BurnInRound& /*round*/, const std::vector<std::string>& /*nodes*/,
                     const Take& /*take*/) override {}
  NetworkOutcome test_network(const std::vector<std::string>& /*nodes*/) override {
    return journal.burn_in.rounds == 2 ? network : NetworkOutcome{};
  }
  std::map<std::string, std::string> outages() override { return {}; }
  void note_failure(const NodeResult& /*result*/, int /*round*/) override {}
  void save() override {}
  void publish() override {}
  bool is_stopped() override { return false; }
  void tell(const std::string& /*line*/) override {}
};

TEST_F(FourRounds, HealthyNodesDifferALittleAndNoneIsNamed) {
  figures["n2"] = {{285, 280, 278, 279}, 76};
  figures["n3"] = {{306, 305, 300, 303}, 58};
  EXPECT_EQ(gist_of(burn_in()), "");
  const auto summary = summary_of_burn_in(journal.burn_in).value_or(BurnIn{});
  EXPECT_EQ(summary.most_nodes_at_once, 5);
  EXPECT_DOUBLE_EQ(summary.nodes.at(1).hours_under_load, 400.0 / 3600);
  EXPECT_EQ(summary.nodes.at(1).celsius, std::vector(4, 76));
  EXPECT_EQ(summary.nodes.at(1).megahertz, std::vector(4, 1299));
  EXPECT_EQ(why_not_at_once(journal.burn_in), "");
}

TEST_F(FourRounds, ANodeThatSlowsOrRunsHotIsNamed) {
  figures["n1"].tflops = {300, 240, 235, 300};
  figures["n2"].tflops = {300, 300, 240, 300};
  figures["n3"].celsius = 82;
  figures["n4"].tflops = {240, 240, 240, 240};
  const auto results = burn_in();
  EXPECT_EQ(gist_of(results),
            "n1 fail; n1 error performance.compute repair; n2 warning performance.compute fix-config; "
            "n3 warning hardware.hot fix-config; n4 fail; n4 error performance.compute repair; ");
  EXPECT_THAT(results.at(0).reason, HasSubstr("gpu1 got slower in the burn-in, from 300 TFLOPS to 240"));
  EXPECT_EQ(journal.records.at("n1").faults.at(0).burn_in_seconds, 400);
}

TEST_F(FourRounds, WhenAllNodesSlowDownTheRoomIsBlamedAndNoneIsDrained) {
  for (const char* name : {"n1", "n2", "n3", "n4", "n5"}) figures[name].tflops = {300, 280, 240, 230};
  for (const auto& result : burn_in()) {
    EXPECT_EQ(result.verdict, Status::fail);
    EXPECT_THAT(result.findings.at(0).remedy, HasSubstr("the room"));
    EXPECT_TRUE(faults_that_drain(journal.records.at(result.node), "2026-01-01").empty());
  }
}

TEST_F(FourRounds, TooFewHoursOrAnUnexplainedCollectiveIsNoPass) {
  without_jobs = {"n1"};
  network = {{{.node = "n4", .reason = "its job was refused"}},
             {{"n2", "n3", Status::fail, "wrong sums"}, {"n4", "n5", Status::fail, "slow", 10}}};
  const auto results = burn_in();
  EXPECT_EQ(gist_of(results), "n1 inconclusive; n2 inconclusive; n3 inconclusive; n4 inconclusive; ");
  EXPECT_THAT(results.at(0).reason, HasSubstr("it has had 1m40s of its 6m40s under load"));
  EXPECT_THAT(results.at(1).reason, HasSubstr("wrong sums"));
  EXPECT_THAT(results.at(3).reason, HasSubstr("its job was refused"));
}

TEST_F(FourRounds, AWarningOfARoundIsShownOnce) {
  warnings_of_n5.emplace_back(finding(codes::hardware_ecc_corrected, "one bit")).severity = Severity::warning;
  const auto results = burn_in();
  EXPECT_EQ(gist_of(results), "n5 warning hardware.ecc-corrected repair; ");
  EXPECT_EQ(results.at(4).findings.at(0).message, "one bit (in round 2 of the burn-in)");
}

TEST_F(FourRounds, ANewGpuDoesNotInheritTheHoursOfTheOldOne) {
  burn_in();
  journal.records.at("n2").parts.at(1).id = "GPU-spare";
  command_without_burn_in({"n1", "n2", "n6"});
  const auto summary = summary_of_burn_in(journal.burn_in).value_or(BurnIn{});
  EXPECT_TRUE(summary.nodes.at(0).has_passed);
  EXPECT_FALSE(summary.nodes.at(1).has_passed);
  EXPECT_EQ(summary.nodes.at(1).hours_under_load, 0);
}

TEST_F(FourRounds, NodesThatTakeTurnsDoNotTestThePower) {
  takes_turns = true;
  burn_in();
  EXPECT_THAT(why_not_at_once(journal.burn_in), HasSubstr("at most 1 of 5 nodes"));
}

/// Several folders' records of one node, beside Slurm.
class Retests : public testing::Test {
 protected:
  Retests() { slurm.state["n1"] = {}; }

  static Look finding_of_check(const FindingType& type, const std::string& check) {
    auto found = finding(type, "gpu0 is broken").on({.label = "gpu0", .uuid = "GPU-0"});
    found.found_by = check;
    return {.verdict = Status::fail, .faults = {fault_of(found)}};
  }
  /// Gives the node's reason afterwards.
  std::string after(NodeRecord& record, const std::vector<Look>& looks, bool is_hook = false) {
    note_slurms_view(record, slurm.view_of("n1"), 0, is_hook);
    for (const auto& look : looks) learn(record, look, 0);
    std::vector<NodeCase> cases{{&record,
                                 {.today = "2026-01-01",
                                  .may_drain = true,
                                  .is_hook = is_hook,
                                  .may_resume = is_hook,
                                  .ends_tests = !is_hook}}};
    service.settle(cases);
    return slurm.state.at("n1").reason;
  }
  std::string after_retest(const std::vector<Look>& looks) {
    NodeRecord record{.node = "n1"};
    service.resume_for_test({&record}, 0);
    return after(record, looks);
  }

  MemorySlurm slurm;
  NodeService service{slurm, [] {}, [] { return false; }};
  NodeRecord first{.node = "n1"};
  const Look pass{.verdict = Status::pass, .is_under_load = true};
};

TEST_F(Retests, OnlyAWholeBurnInClosesANodesFailure) {
  Look outage{.verdict = Status::fail,
              .faults = {fault_of(finding(codes::hardware_node_failed, "it rebooted"))}};
  outage.faults.front().burn_in_seconds = 7200;
  const auto reason = after(first, {outage});
  EXPECT_THAT(reason, testing::EndsWith("gpuvet retest --burn-in 2h)"));
  const auto burn_in = [](std::int64_t seconds) {
    return Look{.verdict = Status::pass, .burn_in_seconds = seconds};
  };

  NodeRecord of_hook{.node = "n1"};
  EXPECT_EQ(after(of_hook, {pass, pass, pass}, true), reason);
  EXPECT_EQ(after(first, {pass}), reason);
  EXPECT_EQ(after_retest({pass}), reason);
  EXPECT_EQ(after_retest({pass, burn_in(3600)}), reason);
  EXPECT_EQ(after_retest({pass, burn_in(7200)}), "");

  // The first folder sees only a resume. It neither forgets the fault, nor drains or tests the node again.
  EXPECT_EQ(after(first, {pass, burn_in(3600)}), "");
  EXPECT_EQ(first.faults.size(), 1);
  const auto decision = decide(first, slurm.view_of("n1"), {}, {.today = "2026-01-01"});
  EXPECT_FALSE(decision.may_return || decision.is_due);
  after(first, {burn_in(7200)});
  EXPECT_TRUE(first.faults.empty());
}

TEST(BurnInJournal, OneOfAnEarlierReleaseHasNone) {
  const auto journal =
      Message::parse(R"({"schema": 2, "records": {"n1": {"faults": [{"code": "hardware.memory"}]}}})")
          .get<JournalEntries>();
  EXPECT_FALSE(summary_of_burn_in(journal.burn_in).has_value());
  EXPECT_FALSE(journal.records.at("n1").owes_burn_in);
  EXPECT_EQ(journal.records.at("n1").faults.at(0).burn_in_seconds, 0);
}

TEST_F(Retests, OneThatFailsDoesNotRepeatTheFaultAndNoHookUndoesIt) {
  const auto link = finding_of_check(codes::hardware_nvlink, "peer.links/gpu0");
  const auto by_hook = after(first, {link}, true);
  EXPECT_EQ(by_hook, "gpuvet: hardware.nvlink: gpu0 is broken (checks: peer.links)");
  const auto again = by_hook + "; " + text_of_failed_retest;
  EXPECT_EQ(after_retest({link}), again);
  EXPECT_EQ(after_retest({link}), again);
  const auto with_news = after_retest({link, finding_of_check(codes::hardware_pcie, "health.pcie/gpu0")});
  EXPECT_THAT(with_news,
              testing::StartsWith(again + "; gpuvet: hardware.pcie: gpu0 is broken (checks: health.pcie)"));
  first.faults.clear();
  EXPECT_EQ(after(first, {pass, pass, pass}, true), with_news);
}

TEST_F(Retests, TheCheckThatFoundTheFaultMustPassInItsMode) {
  auto look = finding_of_check(codes::hardware_memory, "memory.retention/gpu0");
  append(look.faults, finding_of_check(codes::hardware_compute, "compute.sustained/gpu0").faults);
  append(look.faults, finding_of_check(codes::runtime_hang, "runtime.kernel/gpu0").faults);
  look.faults.back().mode = "nv";
  look.faults.front().message = "(checks: driver.module)";
  const auto reason = after(first, {look});

  Report report{.verdict = Status::pass};
  const auto lack_with = [&](const std::string& check, Mode mode, bool has_burn_in) {
    report.checks.push_back({.name = check, .mode = mode, .status = Status::pass});
    AcceptOptions retest{.is_retest = true};
    retest.burn_in.seconds = has_burn_in ? 3600 : 0;
    return why_pass_is_too_narrow({.reason_before_test = reason}, report, retest);
  };
  EXPECT_THAT(lack_with("memory.addresses/gpu0", Mode::host, false), HasSubstr("memory.retention"));
  EXPECT_THAT(lack_with("memory.retention/gpu0", Mode::host, false), HasSubstr("compute.sustained"));
  EXPECT_THAT(lack_with("runtime.kernel/gpu0", Mode::host, true), HasSubstr("the mode nv"));
  EXPECT_EQ(lack_with("runtime.kernel/gpu0", Mode::nv, true), "");
}

}  // namespace
}  // namespace gpuvet::test
