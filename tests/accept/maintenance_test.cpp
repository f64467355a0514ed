// The rules of the maintenance day, `retest` and the patrol, against the Slurm in memory.
#include "harness/accept/maintenance.hpp"

#include <memory>
#include <set>

#include "harness/accept/hook_rules.hpp"
#include "harness/accept/node_results.hpp"
#include "harness/accept/not_returned.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/record/remember.hpp"
#include "harness/record/service.hpp"
#include "harness/report/files.hpp"
#include "harness/status/fleet_status.hpp"
#include "tests/accept/memory_reservations.hpp"
#include "tests/support/program.hpp"

namespace gpuvet::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

struct KilledInAChange {};

class AcceptInMemory : public ProgramTest {
 protected:
  void SetUp() override {
    ProgramTest::SetUp();
    for (const auto& node : all) slurm.state[node] = {};
    options.nodes = "n[1-3]";
    options.out = folder() / "fleet";
    start_command();
  }

  /// What the last command did not save is lost.
  void start_command() {
    journal.reset();
    journal = std::make_unique<Journal>(options.out, Words{}, true);
  }

  /// Starts a command, and saves what its plan has learned.
  AcceptancePlan plan() {
    start_command();
    auto nodes = slurm.nodes("");
    for (auto& [name, node] : nodes) {
      node.gpus = node.nvidia_gpus = 1;
      if (busy.contains(name)) node.state = "ALLOCATED";
    }
    auto made = plan_acceptance(options, *journal, nodes, reservations, Slurm{});
    journal->save();
    return made;
  }

  NodeService service() {
    return {slurm, [this] { journal->save(); }, [] { return false; }};
  }

  void resume_as_planned(const AcceptancePlan& planned) {
    const auto nodes = filtered(planned.to_test, [&](const auto& node) { return planned.may_resume(node); });
    service().resume_for_test(
        mapped(nodes, [&](const auto& node) { return &journal->records.at(node.name); }), std::time(nullptr));
  }

  /// As the job of a node that is due. The nodes in `broken` fail.
  void test_node(const std::string& node, const AcceptancePlan& planned) {
    const bool passes = !broken.contains(node);
    Look look{.verdict = passes ? Status::pass : Status::fail,
              .checks = std::make_shared<CheckOutcomes>(CheckOutcomes{{{"host", "site.disk"}, passes}}),
              .reservation_start = planned.reservation_start};
    if (!passes) look.faults.emplace_back(fault_of(finding(codes::site_command, "full"))).check = "site.disk";
    learn(journal->records.at(node), look, std::time(nullptr));
    journal->jobs[node] = journal->tests[node].learned_job = "1";
    verdicts[node] = look.verdict;
  }

  /// The steps of a command, with no jobs. Gives the nodes that it tested.
  Words command() {
    const auto planned = plan();
    resume_as_planned(planned);
    Words tested;
    for (const auto& node : planned.due) {
      if (slurm.view_of(node).is_out_of_service()) continue;
      test_node(node, planned);
      tested.push_back(node);
    }
    std::vector<NodeCase> cases;
    for (auto& [name, record] : journal->records)
      cases.emplace_back(NodeCase{&record, planned.terms_for(name)}).terms.ends_tests = true;
    service().settle(cases);
    Words may_return;
    for (const auto& one : cases) {
      if (one.may_return) may_return.push_back(one.record->node);
      if (!one.held_back.empty()) journal->held_back.insert(one.record->node);
    }
    if (options.releases_passed) release_nodes(may_return, options.reservation, *journal, reservations);
    journal->save();
    Fleet fleet;
    for (const auto& [node, verdict] : verdicts) fleet.nodes.push_back({.node = node, .verdict = verdict});
    write_reports(fleet, options.out);
    return tested;
  }

  void begin_maintenance() {
    reservations.create_for_maintenance("up", all);
    slurm.drain("n[1-3]", "upgrade");
    options.reservation = "up";
    options.resumes = true;
  }

  /// Kills the work before its first change in Slurm, or after it, and starts the next command.
  void kill(int moment, const std::function<void()>& work) {
    reservations.around_change = [&moment] {
      if (moment-- == 0) throw KilledInAChange{};
    };
    EXPECT_THROW(work(), KilledInAChange);
    reservations.around_change = [] {};
    start_command();
  }

  Words drained() {
    return filtered(all, [&](const std::string& node) { return slurm.state.at(node).is_drained; });
  }
  Words reserved() { return reservations.find("up").value_or(Reservation{}).nodes; }

  const Words all{"n1", "n2", "n3"};
  MemorySlurm slurm;
  MemoryReservations reservations{slurm};
  AcceptOptions options;
  std::unique_ptr<Journal> journal;
  std::set<std::string> broken;
  std::set<std::string> busy;
  std::map<std::string, Status> verdicts;
};

using MaintenanceRules = AcceptInMemory;
using RetestReservation = AcceptInMemory;
using PatrolRules = AcceptInMemory;

TEST_F(MaintenanceRules, TheReleaseTestsNoNodeTwiceAndTheLastNodeEndsTheReservation) {
  begin_maintenance();
  broken = {"n2"};
  EXPECT_EQ(command(), all);
  EXPECT_EQ(reserved(), all);
  options.releases_passed = true;
  EXPECT_THAT(command(), IsEmpty());
  EXPECT_THAT(reserved(), ElementsAre("n2"));
  EXPECT_THAT(slurm.state.at("n2").reason, testing::StartsWith("upgrade; gpuvet: site.command"));

  broken.clear();
  slurm.drain("n2", "new disk");
  options.retries_failed = true;
  EXPECT_THAT(command(), ElementsAre("n2"));
  EXPECT_THAT(drained(), IsEmpty());
  EXPECT_THAT(reservations.state, IsEmpty());
}

TEST_F(MaintenanceRules, TheSameCommandLiftsNoDrainThatCameAfterTheTest) {
  begin_maintenance();
  command();
  slurm.drain("n1", "the PSU smokes");
  slurm.drain("n2", "gpuvet: hardware.xid: Xid 62");
  options.releases_passed = options.retries_failed = true;
  EXPECT_THAT(plan().troubles, ElementsAre(HasSubstr("n[1-2]: drained for a new reason")));
  EXPECT_THAT(command(), IsEmpty());
  EXPECT_THAT(drained(), ElementsAre("n1", "n2"));
  EXPECT_EQ(slurm.state.at("n1").reason, "the PSU smokes");

  slurm.resume("n1");
  EXPECT_THAT(command(), ElementsAre("n1")) << "its pass is older than the drain";
  EXPECT_THAT(reserved(), ElementsAre("n2"));
}

TEST_F(MaintenanceRules, ANodeThatHadPassedAndFailsItsNextTestGetsItsDrainBack) {
  begin_maintenance();
  command();
  for (const char* node : {"n1", "n2"}) journal->records.at(node).last_test->rules = "earlier rules";
  journal->save();
  broken = {"n2"};
  options.releases_passed = true;
  EXPECT_THAT(command(), ElementsAre("n1", "n2"));
  EXPECT_THAT(drained(), ElementsAre("n2"));
  EXPECT_THAT(reserved(), ElementsAre("n2"));
  EXPECT_THAT(slurm.state.at("n2").reason, testing::StartsWith("upgrade; gpuvet: site.command"));
}

TEST_F(MaintenanceRules, ADrainThatARetestHasLiftedDoesNotComeBack) {
  begin_maintenance();
  slurm.drain("n1", "gpuvet: hardware.memory: a wrong word (checks: memory.addresses)");
  broken = {"n1"};
  command();
  ASSERT_THAT(drained(), ElementsAre("n1"));
  slurm.resume("n1");
  EXPECT_TRUE(plan().due.contains("n1"));
  EXPECT_EQ(journal->records.at("n1").reason_before_test, std::nullopt);
  broken.clear();
  options.releases_passed = true;
  EXPECT_THAT(command(), ElementsAre("n1"));
  EXPECT_THAT(reserved(), IsEmpty());
}

TEST_F(MaintenanceRules, AFaultThatAProfileOrASiteFileFoundNeedsThatOptionInItsRetest) {
  const auto reason_for = [](const FindingType& type, const std::string& check, bool needs_load) {
    NodeRecord record;
    auto& fault = record.faults.emplace_back(fault_of(finding(type, "too little")));
    fault.check = check;
    fault.calls_for_drain = true;
    fault.needs_load = needs_load;
    const Terms terms{
        .today = "2026-01-01", .may_drain = true, .has_own_profile = true, .has_own_site_file = true};
    return decide(record, {.name = "n1", .state = "IDLE+DRAIN"}, {}, terms).drain.reason;
  };
  const auto slow = reason_for(codes::performance_compute, "compute.tensor", true);
  const auto old = reason_for(codes::host_requirement, "host.requirements", false);
  const auto wrong = reason_for(codes::hardware_compute, "compute.tensor", true);
  EXPECT_THAT(slow, testing::EndsWith("gpuvet retest --profile FILE)"));
  EXPECT_THAT(old, testing::EndsWith("gpuvet retest --site FILE)"));

  Report report;
  for (const char* name : {"compute.tensor/gpu0", "host.requirements"})
    report.checks.push_back({.name = name, .status = Status::pass});
  const auto objection_to = [&](const std::string& reason) {
    return why_pass_is_too_narrow({.reason_before_test = reason}, report, options);
  };
  options.is_retest = true;
  EXPECT_THAT(objection_to(slow), HasSubstr("--profile"));
  EXPECT_THAT(objection_to(old), HasSubstr("--site"));
  EXPECT_EQ(objection_to(wrong), "");
  options.profile = "{}";
  options.names_site_file = true;
  EXPECT_EQ(objection_to(slow + "; " + old), "");
}

TEST_F(MaintenanceRules, ANodeThatFailsIsDrainedAlsoIfItWasNotBefore) {
  begin_maintenance();
  slurm.resume("n[1-2]");
  broken = {"n1"};
  EXPECT_EQ(command(), all);
  EXPECT_THAT(drained(), ElementsAre("n1"));
}

TEST_F(MaintenanceRules, ABootOrTheOldReasonIsNoNewDrain) {
  begin_maintenance();
  command();
  slurm.drain("n1", "upgrade");
  slurm.drain("n2", "upgrade : reboot complete");
  slurm.state.at("n3").is_down = true;
  slurm.state.at("n3").reason = "Node unexpectedly rebooted";
  EXPECT_EQ(command(), all);
  EXPECT_THAT(drained(), IsEmpty());
}

TEST_F(MaintenanceRules, ANodeThatIsPutBackIntoTheReservationNeedsANewPass) {
  begin_maintenance();
  broken = {"n3"};
  options.releases_passed = true;
  command();
  reservations.set_nodes("up", {"n1", "n3"});
  EXPECT_THAT(command(), ElementsAre("n1"));
}

TEST_F(MaintenanceRules, ALongerReservationKeepsThePassesAndANewOneDoesNot) {
  begin_maintenance();
  command();
  reservations.state.at("up").ends += 3600;
  EXPECT_THAT(command(), IsEmpty());
  reservations.remove("up");
  reservations.create_for_maintenance("up", all);
  slurm.drain("n1", "the next upgrade");
  EXPECT_EQ(command(), all);
}

TEST_F(MaintenanceRules, AReleaseThatWasKilledIsFinished) {
  options.releases_passed = true;
  broken = {"n2"};
  for (const int moment : {0, 1}) {
    options.out = folder() / std::to_string(moment);
    reservations.remove("up");
    begin_maintenance();
    kill(moment, [&] { command(); });
    command();
    EXPECT_THAT(reserved(), ElementsAre("n2")) << moment;
    EXPECT_THAT(journal->released, ElementsAre("n1", "n3")) << moment;
  }
}

TEST_F(MaintenanceRules, AReleaseThatSlurmRefusesCostsNoPass) {
  begin_maintenance();
  command();
  reservations.around_change = [] { throw SlurmError{"Requested reservation is in use"}; };
  EXPECT_THROW(release_nodes(all, "up", *journal, reservations), SlurmError);
  journal->save();
  EXPECT_THAT(plan().due, IsEmpty());
}

TEST_F(MaintenanceRules, NodesThatAKilledCommandResumedAreDrainedOnceTheReservationHasEnded) {
  begin_maintenance();
  resume_as_planned(plan());
  reservations.remove("up");
  EXPECT_THROW(plan(), UnusableReservation);
  EXPECT_EQ(drain_resumed_nodes_again(*journal, slurm), all);
  EXPECT_EQ(drained(), all);
  EXPECT_EQ(slurm.state.at("n1").reason, "upgrade");
  start_command();
  EXPECT_THAT(drain_resumed_nodes_again(*journal, slurm), IsEmpty());
}

TEST_F(MaintenanceRules, TheFlagFlexIsTakenBackAfterAnyKillUnlessTheAdministratorSetIt) {
  begin_maintenance();
  const auto is_flexible = [&] { return has(reservations.state.at("up").flags, "FLEX"); };
  for (const int moment : {0, 1}) {
    kill(moment, [&] { make_flexible("up", *journal, reservations); });
    make_flexible("up", *journal, reservations);
    EXPECT_TRUE(is_flexible());
    kill(moment, [&] { restore_reservation(*journal, reservations); });
    restore_reservation(*journal, reservations);
    EXPECT_FALSE(is_flexible()) << moment;
  }
  reservations.set_flexible("up", true);
  make_flexible("up", *journal, reservations);
  restore_reservation(*journal, reservations);
  EXPECT_TRUE(is_flexible());
}

TEST_F(MaintenanceRules, AFaultOfTheDrainReasonNeedsItsCheckUnlessTheFolderItselfFoundIt) {
  const std::string text = "gpuvet: hardware.memory: a wrong word (checks: memory.addresses)";
  NodeRecord record{.node = "n1", .reason_before_test = "upgrade; " + text};
  Report report;
  report.checks.push_back({.name = "runtime.kernel/gpu0", .status = Status::pass});
  EXPECT_THAT(why_pass_is_too_narrow(record, report, options), HasSubstr("memory.addresses"));
  auto wider = report;
  wider.checks.push_back({.name = "memory.addresses/gpu0", .status = Status::pass});
  EXPECT_EQ(why_pass_is_too_narrow(record, wider, options), "");
  record.drain = {.own_text = text};
  EXPECT_EQ(why_pass_is_too_narrow(record, report, options), "");
}

TEST_F(MaintenanceRules, ANodeThatPassedAndWasNotReleasedIsNamed) {
  reservations.create_for_maintenance("up", {"n1", "n2"});
  reservations.create_for_maintenance("other", {"n3"});
  slurm.drain("n[1-2]", "bad fan");
  options.reservation = "up";
  const std::vector<NodeResult> results{{.node = "n1", .verdict = Status::pass},
                                        {.node = "n2", .verdict = Status::fail},
                                        {.node = "n3", .verdict = Status::pass}};
  EXPECT_THAT(why_not_returned(results, options, slurm, reservations),
              ElementsAre(testing::ContainsRegex("^n1 passed, but .*bad fan")));
}

TEST_F(RetestReservation, ANodeThatItCannotReturnIsNamed) {
  reservations.create_for_maintenance("up", {"n1"});
  slurm.drain("n2", "bad fan");
  options.is_retest = true;
  const std::vector<NodeResult> results{{.node = "n1", .verdict = Status::pass},
                                        {.node = "n2", .verdict = Status::skip},
                                        {.node = "n3", .verdict = Status::pass}};
  EXPECT_THAT(why_not_returned(results, options, slurm, reservations),
              testing::UnorderedElementsAre("n1 passed, but is still in the reservation up",
                                            HasSubstr("n2 has no NVIDIA GPU")));
}

TEST_F(RetestReservation, StatusNamesItAndSaysHowToFinish) {
  const auto shown = [&] {
    FleetStatus status;
    for (const auto& [name, node] : slurm.nodes("")) status.nodes.push_back({.node = node});
    name_reservations(status, reservations);
    return render_status_text(status, 0);
  };
  reservations.create_for_maintenance("up", {"n3"});
  EXPECT_THAT(shown(), testing::AllOf(HasSubstr("n3: in the reservation up"), Not(HasSubstr("retest"))));
  make_own_reservation({"n1", "n2"}, *journal, reservations);
  EXPECT_THAT(shown(),
              testing::ContainsRegex("n.1-2.: in the reservation gpuvet-retest-.*run the same command"));
}

TEST_F(RetestReservation, ARetestRefusesTheNodesOfAnotherAndAPairOfOne) {
  options.is_retest = options.resumes = options.tries_pairs = true;
  options.nodes = "n2";
  const auto is_refused_with = [](const char* text) {
    return testing::ThrowsMessage<UsageError>(HasSubstr(text));
  };
  EXPECT_THAT([&] { plan(); }, is_refused_with("gpuvet retest n2,n1"));
  options.nodes = "n[1-2]";
  make_own_reservation({"n1"}, *journal, reservations);
  EXPECT_EQ(plan().to_test.size(), 2);
  reservations.create_for_maintenance("gpuvet-retest-other", {"n2"});
  EXPECT_THAT([&] { plan(); }, is_refused_with("n2 is in gpuvet-retest-other"));
}

TEST_F(RetestReservation, ItIsDeletedAfterAnyKill) {
  for (const int moment : {0, 1}) {
    kill(moment, [&] { make_own_reservation({"n1"}, *journal, reservations); });
    make_own_reservation({"n2"}, *journal, reservations);
    ASSERT_EQ(reservations.all().size(), 1);
    EXPECT_EQ(slurm.view_of("n1").is("MAINTENANCE"), moment == 1) << "it may have been resumed already";
    EXPECT_TRUE(slurm.view_of("n2").is("MAINTENANCE"));
    kill(moment, [&] { delete_own_reservation(*journal, reservations); });
    delete_own_reservation(*journal, reservations);
    EXPECT_THAT(reservations.state, IsEmpty());
    EXPECT_EQ(journal->own_reservation, "");
  }
}

TEST_F(RetestReservation, ItStaysWhileANodeIsResumedOnlyForItsTest) {
  slurm.drain("n1", "bad fan");
  options.is_retest = options.resumes = true;
  const auto planned = plan();
  make_own_reservation(all, *journal, reservations);
  resume_as_planned(planned);
  start_command();
  delete_own_reservation(*journal, reservations);
  EXPECT_TRUE(slurm.view_of("n1").is("MAINTENANCE"));
  drain_resumed_nodes_again(*journal, slurm);
  delete_own_reservation(*journal, reservations);
  EXPECT_EQ(slurm.view_of("n1").describe_state(), "IDLE+DRAIN (bad fan)");
}

TEST_F(PatrolRules, AFaultThatTheLimitHeldBackDrainsOnlyIfANewTestFindsIt) {
  options.limits.takes_only_idle = options.drains_failed = true;
  options.older_than_days = 7;
  broken = {"n1", "n2", "n3"};
  EXPECT_EQ(command(), all);
  EXPECT_THAT(drained(), ElementsAre("n1"));
  EXPECT_THAT(command(), IsEmpty()) << "there is still no room";

  broken = {"n3"};
  busy = {"n3"};
  slurm.resume("n1");
  EXPECT_THAT(mapped(plan().to_queue, &SlurmNode::name), ElementsAre("n3"));
  EXPECT_THAT(command(), ElementsAre("n1", "n2"));
  EXPECT_THAT(drained(), IsEmpty());
  busy.clear();
  EXPECT_THAT(command(), ElementsAre("n3"));
  EXPECT_THAT(drained(), ElementsAre("n3"));
}

TEST_F(PatrolRules, AFaultThatSomeoneElseHasResumedStaysOpenUntilATest) {
  options.limits.takes_only_idle = options.drains_failed = true;
  options.older_than_days = 7;
  options.site.rules.max_drained_percent = 100;
  broken = {"n1", "n2", "n3"};
  command();
  slurm.resume("n[1-3]");
  reservations.create_for_maintenance("gpuvet-retest-1", {"n2"});
  busy = {"n1"};
  EXPECT_THAT(mapped(plan().to_queue, &SlurmNode::name), ElementsAre("n1"));
  const auto with_faults = [&] {
    return filtered(all, [&](const std::string& node) { return !journal->records.at(node).faults.empty(); });
  };
  EXPECT_EQ(with_faults(), all);

  reservations.remove("gpuvet-retest-1");
  busy.clear();
  broken = {"n1"};
  EXPECT_EQ(command(), all);
  EXPECT_THAT(with_faults(), ElementsAre("n1"));
  EXPECT_THAT(drained(), ElementsAre("n1"));
}

TEST_F(PatrolRules, ANodeIsTestedAfterAHealthChecksDrainAnOutageOrTheEndOfAWaiver) {
  options.limits.takes_only_idle = options.drains_failed = true;
  options.older_than_days = 7;
  options.site.rules.max_drained_percent = 100;
  command();
  slurm.drain("n1", "gpuvet: hardware.xid: Xid 62");
  const auto fail = [&](const std::string& node, const Finding& found) -> Fault& {
    auto& record = journal->records.at(node);
    learn(record, {.verdict = Status::fail, .faults = {fault_of(found)}}, std::time(nullptr));
    return record.faults.front();
  };
  fail("n2", finding(codes::hardware_node_failed, "it went down"));
  auto& waived = fail("n3", finding(codes::hardware_nvlink, "a link is down"));
  waived.waived = "RMA";
  waived.waived_until = "2020-01-01";
  journal->records.at("n3").rules = "with the waiver";
  journal->save();
  busy = {"n3"};
  EXPECT_THAT(mapped(plan().to_queue, &SlurmNode::name), ElementsAre("n3"));
  EXPECT_THAT(command(), IsEmpty());
  EXPECT_THAT(drained(), ElementsAre("n1", "n2"));

  slurm.resume("n[1-2]");
  busy.clear();
  EXPECT_EQ(command(), all);
  for (const auto& node : all) EXPECT_THAT(journal->records.at(node).faults, IsEmpty()) << node;
  EXPECT_THAT(command(), IsEmpty());
}

TEST_F(PatrolRules, ItIsSilentWhileTheLastOneStillRuns) {
  journal->save();
  const Words accept{"env", "PATH=/none", program, "accept",   "--nodes",
                     "n1",  "--submit",   "--out", options.out};
  const auto patrol = execute(accept + Words{"--idle"});
  EXPECT_EQ(patrol.status, 0);
  EXPECT_EQ(patrol.out + patrol.err, "");
  EXPECT_THAT(execute(accept).err, HasSubstr("another `gpuvet accept`"));
}

TEST_F(PatrolRules, TheWaiversAndTheLimitOfTheHooksSiteFileHold) {
  const auto file = (folder() / "site.toml").string();
  take_rules_of_hooks(options.site, file);
  EXPECT_FALSE(options.site.rules.has_tables());
  write("site.toml",
        "max_drained_percent = 50\nruntime = 'podman'\n"
        "[[waiver]]\ncode = 'hardware.nvlink'\nuntil = 2999-01-01\nreason = 'RMA'\n");
  take_rules_of_hooks(options.site, file);
  const auto planned = plan();
  EXPECT_EQ(planned.terms_for("n1").max_drained_percent, 50);
  EXPECT_THAT(planned.script_for({planned.to_test.front()}, options.out).text(),
              testing::AllOf(HasSubstr("--site=" + file), HasSubstr("--runtime=none")));
}

}  // namespace
}  // namespace gpuvet::test
