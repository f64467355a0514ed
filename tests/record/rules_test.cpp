// The rules of a node's record that the histories do not reach, and the Slurm in memory beside the real one.
#include <fmt/ranges.h>

#include "harness/base/calendar.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/record/drain_reason.hpp"
#include "harness/record/remember.hpp"
#include "harness/record/service.hpp"
#include "tests/record/memory_slurm.hpp"
#include "tests/support/cluster.hpp"

namespace gpuvet::test {
namespace {

class OneRecord : public testing::Test {
 protected:
  OneRecord() { slurm.state["n1"] = {}; }

  static Look look_with(const std::string& check, const std::optional<Finding>& found = std::nullopt) {
    Look look{.verdict = found ? Status::fail : Status::pass,
              .checks = std::make_shared<CheckOutcomes>(CheckOutcomes{{{"host", check}, !found}}),
              .is_of_hook = true};
    if (found) look.faults.emplace_back(fault_of(*found)).check = check;
    return look;
  }
  /// Gives the node's reason afterwards.
  std::string after(Look look) {
    look.rules = terms.rules;
    note_slurms_view(record, slurm.view_of("n1"), terms.now, true);
    learn(record, look, terms.now);
    std::vector<NodeCase> cases{{&record, terms}};
    NodeService{slurm, [] {}, [] { return false; }}.settle(cases);
    return slurm.state.at("n1").reason;
  }

  MemorySlurm slurm;
  NodeRecord record{.node = "n1"};
  Terms terms{.today = "2026-01-01", .may_drain = true, .is_hook = true, .may_resume = true};
};

TEST_F(OneRecord, TheThirdDrainInSevenDaysWaitsForARetest) {
  const auto is_resumed_on = [&](std::int64_t day) {
    terms.now = day * seconds_per_day;
    EXPECT_THAT(after(look_with("site.disk", finding(codes::site_command, "it's \"full\""))),
                testing::StartsWith("gpuvet: site.command: it`s `full`"));
    after(look_with("site.disk"));
    return after(look_with("site.disk")).empty();
  };
  EXPECT_TRUE(is_resumed_on(1));
  EXPECT_TRUE(is_resumed_on(5));
  EXPECT_TRUE(is_resumed_on(9));
  EXPECT_FALSE(is_resumed_on(10));
  EXPECT_THAT(slurm.state.at("n1").reason, HasSubstr("drained 3 times in 7 days"));
}

TEST_F(OneRecord, ARuleThatIsWithdrawnResumesNoNodeAndDrainsNoFurtherOne) {
  after(look_with("site.disk", finding(codes::site_command, "full")));
  review_faults(record, terms.rules = "other", {}, terms.today);
  for (int call = 0; call < 3; ++call) EXPECT_NE(after(look_with("driver.module")), "");

  record = {.node = "n1"};
  slurm.state["n1"] = {};
  learn(record, look_with("site.disk", finding(codes::site_command, "full")), 0);
  review_faults(record, terms.rules, {}, terms.today);
  EXPECT_EQ(after(look_with("driver.module")), "");
  EXPECT_TRUE(record.faults.empty());
}

TEST_F(OneRecord, ARebootThatResumesOverrulesNothingButALaterResumeOrARetestDoes) {
  auto xid = look_with("health.since_last_check", finding(codes::hardware_xid, "Xid 62"));
  xid.faults.front().needs_load = xid.faults.front().is_from_hook = true;
  auto& booted = slurm.state.at("n1").booted;
  const auto reason_after_resume = [&] {
    slurm.resume("n1");
    return after(look_with("driver.module"));
  };
  booted = 1000;
  after(xid);
  booted = 2000;
  EXPECT_THAT(reason_after_resume(), HasSubstr("hardware.xid"));
  EXPECT_EQ(reason_after_resume(), "");

  after(xid);
  booted = 3000;
  record.faults.front().has_passed_retest = true;
  EXPECT_EQ(reason_after_resume(), "");
}

/// `accept` has drained the node, and the health check has seen that.
class DrainOfAccept : public OneRecord {
 protected:
  DrainOfAccept() {
    boot();
    slurm.state.at("n1").booted = terms.now = 1000;
    slurm.drain("n1", text + "; ticket 7");
    check();
  }
  void boot() { note_boot(record, std::to_string(++boots)); }
  /// Gives the node's state, and its reason if that counts.
  std::string check() {
    after(look_with("driver.module"));
    const auto node = slurm.view_of("n1");
    return node.is_out_of_service() ? node.state + " " + node.reason : node.state;
  }
  void reboot(const std::string& next_state, const std::string& reason, bool runs_health_check = true) {
    slurm.issue_reboot("n1", next_state, reason);
    boot();
    if (runs_health_check) check();
    slurm.end_reboot("n1", terms.now += 1000);
  }

  const std::string text =
      "gpuvet: network.pair-slow: 2 (of 8) are slow (it shows only between nodes; test it with gpuvet retest "
      "--pairs)";
  int boots = 0;
};

TEST_F(DrainOfAccept, NoJobCanStartAfterARebootThatWouldResumeIt) {
  reboot("RESUME", "");
  EXPECT_EQ(slurm.view_of("n1").state, "IDLE+FAIL");
  EXPECT_EQ(check(), "IDLE+DRAIN " + text + "; ticket 7");
  reboot("RESUME", "new kernel");
  EXPECT_EQ(slurm.view_of("n1").describe_state(),
            "IDLE+FAIL (new kernel; " + text + " : held through a reboot)");
  reboot("", "");
  EXPECT_EQ(slurm.view_of("n1").describe_state(), "IDLE+DRAIN (new kernel; " + text + ")")
      << "Slurm 22.05 would wipe out a reason with its note at the next reboot";
  slurm.resume("n1");
  EXPECT_EQ(check(), "IDLE") << "this resume can only be by hand";
}

TEST_F(DrainOfAccept, ItComesBackIfTheHealthCheckMissedTheBootOrTheReasonWasReplaced) {
  reboot("RESUME", "", false);
  EXPECT_EQ(check(), "IDLE+DRAIN " + text);
  EXPECT_EQ(check(), "IDLE+DRAIN " + text) << "no health check lifts it";
  slurm.drain("n1", "upgrade");
  EXPECT_EQ(check(), "IDLE+DRAIN upgrade");
  slurm.resume("n1");
  EXPECT_EQ(check(), "IDLE+DRAIN " + text);
  slurm.resume("n1");
  EXPECT_EQ(check(), "IDLE");
}

TEST_F(DrainOfAccept, ARepairedNodeIsNotDrainedAgain) {
  const auto drained = std::pair{record, slurm.state};
  const auto start_again = [&] { std::tie(record, slurm.state) = drained; };
  reboot("", "");
  slurm.resume("n1");
  EXPECT_EQ(check(), "IDLE") << "resumed by hand, right after a boot";

  for (const bool is_replaced : {false, true}) {
    start_again();
    if (is_replaced) slurm.drain("n1", "RMA");
    check();
    slurm.resume("n1");
    note_pass_of_retest(record, std::vector{record.faults}, terms.now);
    if (!is_replaced) {
      slurm.drain("n1", "new fan");
      check();
      slurm.resume("n1");
    }
    EXPECT_EQ(check(), "IDLE") << is_replaced;
  }

  start_again();
  slurm.drain("n1", "gpuvet: hardware.memory: x (after the repair, run gpuvet retest)");
  check();
  slurm.resume("n1");
  EXPECT_EQ(check(), "IDLE") << "its owner had replaced the first text";

  start_again();
  slurm.keeps_old_reasons = true;
  slurm.resume("n1");
  check();
  slurm.state.at("n1").is_drained = true;
  reboot("RESUME", "");
  EXPECT_EQ(check(), "IDLE") << "the reason was only left over, and ASAP had drained the node";
}

TEST_F(DrainOfAccept, ARetestLearnsOfTheTextUnlessAResumeHasOverruledIt) {
  const auto told = [&](bool was_drained) {
    Report report;
    add_quoted_texts(report, record);
    return texts_quoted_in(report, was_drained);
  };
  EXPECT_EQ(told(true), Words{text});
  EXPECT_EQ(told(false), Words{});
  slurm.drain("n1", "RMA");
  check();
  EXPECT_EQ(told(false), Words{text});

  const std::string weaker = "gpuvet: network.pair-slow: x (after the repair, run gpuvet retest)";
  slurm.drain("n1", "RMA; " + weaker);
  check();
  EXPECT_EQ(told(true), (Words{text, weaker})) << "only the first asks for --pairs";
}

TEST_F(DrainOfAccept, ARetestWhoseOwnJobPassedAndWhosePairFailedClearsNothing) {
  note_pass_of_retest(record, std::vector{record.faults}, terms.now);
  check();
  reboot("RESUME", "", false);
  EXPECT_EQ(check(), "IDLE+DRAIN " + text);
}

TEST_F(OneRecord, ARebootReturnsANodeThatItHasCuredAndNoOther) {
  const auto broken = look_with("site.disk", finding(codes::site_command, "full"));
  const auto state_after_reboot = [&](const Look& look) {
    slurm.issue_reboot("n1", "RESUME", "");
    after(look);
    slurm.end_reboot("n1", terms.now += 1000);
    return slurm.view_of("n1").state;
  };
  after(broken);
  EXPECT_EQ(state_after_reboot(broken), "IDLE+FAIL");
  after(look_with("site.disk"));
  EXPECT_EQ(after(look_with("site.disk")), "") << "the drain is still the health check's own";
  after(broken);
  EXPECT_EQ(state_after_reboot(look_with("site.disk")), "IDLE");

  record = {.node = "n1"};
  slurm.drain("n1", "upgrade");
  after(broken);
  slurm.state["n2"] = {.is_drained = true, .reason = "gpuvet: site.command: full"};
  EXPECT_EQ(state_after_reboot(broken), "IDLE") << "it may be a wrong rule, and the limit has no room";
  slurm.resume("n2");
  EXPECT_EQ(state_after_reboot(broken), "IDLE+FAIL");
  slurm.drain("n2", "gpuvet: site.command: full");
  EXPECT_EQ(after(broken), "") << "both were taken out at once";
  slurm.resume("n2");
  after(broken);
  slurm.drain("n1", "RMA 77");
  after(broken);
  EXPECT_EQ(state_after_reboot(broken), "IDLE+FAIL");
  EXPECT_THAT(after(broken), testing::StartsWith("RMA 77; gpuvet: site.command"));
}

TEST_F(OneRecord, AFaultThatCannotBeToldSoSoonAfterTheBootOrThatThePrologFoundHoldsTheNode) {
  for (const bool is_of_prolog : {false, true}) {
    record = {.node = "n1"};
    slurm.state["n1"] = {};
    after(look_with("driver.fabric", finding(codes::driver_fabric_manager, "it is not running")));
    if (is_of_prolog) {
      record.drain = {.is_slurms = true};
      slurm.drain("n1", "Prolog error");
    }
    slurm.issue_reboot("n1", "RESUME", "");
    record.faults.front().is_confirmed = false;
    after({.is_of_hook = true});
    slurm.end_reboot("n1", 1000);
    EXPECT_THAT(after({.is_of_hook = true}), testing::StartsWith("gpuvet: driver.fabric-manager"));
    after(look_with("driver.fabric"));
    EXPECT_EQ(after(look_with("driver.fabric")), "") << is_of_prolog;
  }
}

TEST_F(OneRecord, ALaterFailureOfTheSitesOwnPrologIsNotOurs) {
  for (const std::int64_t later : {5, 200}) {
    record = {.node = "n1", .drain = Drain{.time = 1000, .is_slurms = true}};
    note_slurms_view(record, {.state = "IDLE+DRAIN", .reason = "Prolog error", .reason_set = 1000 + later},
                     1290, true);
    EXPECT_EQ(record.drain.has_value(), later == 5);
  }
}

TEST_F(OneRecord, APassFromTheFutureOrFromOtherRulesOrAnotherProfileIsDue) {
  terms = {.now = 1000, .today = terms.today};
  const auto is_due = [&] { return decide(record, slurm.view_of("n1"), {}, terms).is_due; };
  learn(record, {.verdict = Status::pass}, 1000);
  EXPECT_FALSE(is_due());
  terms.rules = fingerprint_of({}, "a profile", terms.today);
  EXPECT_TRUE(is_due());
  const NodeRules waived{.waivers = {{.code = "hardware.nvlink", .until = "2026-01-01"}}};
  EXPECT_NE(fingerprint_of(waived, "", "2026-01-01"), fingerprint_of(waived, "", "2026-01-02"));
  terms.rules.clear();
  learn(record, {.verdict = Status::pass}, 1000 + seconds_per_day);
  EXPECT_TRUE(is_due());
}

TEST(DrainLimit, ASmallPartitionMayAlwaysLoseOne) {
  EXPECT_EQ(most_drained(200, 10), 20);
  EXPECT_EQ(most_drained(29, 10), 2);
  EXPECT_EQ(most_drained(3, 10), 1);
  EXPECT_EQ(most_drained(200, 0), 1);
}

TEST(DrainReasons, AMessageCannotForgeACodeAndOthersWordsStay) {
  const auto forger =
      fault_of(finding(codes::site_command, "x; gpuvet: hardware.xid: y (and 1 more: hardware.pcie)"));
  const auto text = describe_faults({forger, fault_of(finding(codes::hardware_nvlink, "down"))}, true);
  const auto parsed = parse_drain_reason(reason_with("new fan; ticket 7", text, ""));
  EXPECT_EQ(parsed.words_of_others, "new fan; ticket 7");
  ASSERT_EQ(parsed.texts.size(), 1);
  EXPECT_EQ(parsed.texts.front().codes, (Words{"site.command", "hardware.nvlink"}));
  EXPECT_EQ(reason_with("before; " + text + "; after", "ours", text), "before; after; ours");
}

using RealSlurm = ClusterTest;

TEST_F(RealSlurm, TheOneInMemoryAnswersAsItDoes) {
  MemorySlurm memory;
  auto& node = memory.state["n1"];
  std::string story = "show() { scontrol show node n1 >\"view$1\"; }\n";
  std::vector<SlurmNode> expected;
  for (int step = 0; step < 30; ++step) {
    const auto reason = fmt::format("step {}; gpuvet: hardware.xid: `x` (and 1 more: a.b)", step);
    const int kind = pick(4);
    std::string change;
    if (kind == 0 && node.is_drained) {
      change = "State=UNDRAIN";
      memory.undrain("n1");
    } else if (kind == 1 && (node.is_drained || node.is_down)) {
      change = "State=RESUME";
      memory.resume("n1");
    } else if (kind == 2) {
      change = "State=DOWN " + shell_line({"Reason=" + reason});
      std::tie(node.is_down, node.reason) = std::pair{true, reason};
    } else {
      change = "State=DRAIN " + shell_line({"Reason=" + reason});
      memory.drain("n1", reason);
    }
    story += fmt::format("scontrol update NodeName=n1 {}; show {}\n", change, step);
    expected.push_back(memory.view_of("n1"));
  }
  ASSERT_NO_FATAL_FAILURE(play({"cpu-only"}, story));
  const auto gist = [](const SlurmNode& one) {
    return fmt::format("drain {}, down {}, {}", one.is("DRAIN"), one.is("DOWN"),
                       one.is_out_of_service() ? one.reason : "");
  };
  for (std::size_t step = 0; step < expected.size(); ++step)
    ASSERT_EQ(gist(parse_nodes(text_of(fmt::format("view{}", step))).at(0)), gist(expected[step]))
        << story << step;
}

}  // namespace
}  // namespace gpuvet::test
