// The rules of the maintenance day and `retest`, against the Slurm in memory.
#include "harness/accept/maintenance.hpp"

#include "harness/accept/acceptance.hpp"
#include "harness/accept/node_results.hpp"
#include "harness/accept/not_returned.hpp"
#include "harness/status/fleet_status.hpp"
#include "tests/accept/accept_in_memory.hpp"

namespace gpuvet::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

using MaintenanceRules = AcceptInMemory;
using RetestReservation = AcceptInMemory;

TEST_F(MaintenanceRules, NoNodeIsResumedBeforeItsHealthCheckCanSeeTheMaintenance) {
  std::size_t pauses = 0;
  await_maintenance_flag(all, slurm,
                         [&] { return slurm.state.at(all.at(pauses++)).is_in_maintenance = true; });
  EXPECT_EQ(pauses, all.size());
  slurm.state.at("n2").is_in_maintenance = false;
  await_maintenance_flag(all, slurm, [&] { return ++pauses < 10; });
  EXPECT_EQ(pauses, 10);
}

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

TEST_F(MaintenanceRules, APassByAnotherProfileReleasesNoNode) {
  begin_maintenance();
  options.profile = "low figures";
  command();
  options.profile = "high figures";
  broken = {"n2"};
  options.releases_passed = true;
  EXPECT_EQ(command(), all);
  EXPECT_THAT(reserved(), ElementsAre("n2"));
}

TEST_F(MaintenanceRules, ANodeInTwoPartitionsGetsAJobForBothUnlessOneIsNamed) {
  slurm.state.at("n1").partitions = slurm.state.at("n2").partitions = {"long", "short"};
  slurm.state.at("n3").partitions = {"other", "short"};
  const auto planned = plan();
  const auto& nodes = planned.to_test;
  EXPECT_THAT(planned.script_for({nodes.at(0)}, options.out).text(), HasSubstr("--partition=long,short\n"));
  EXPECT_THAT(planned.script_for({nodes.at(0), nodes.at(2)}, options.out).text(),
              HasSubstr("--partition=short\n"));

  options.nodes.clear();
  options.site.partition = "long,short";
  EXPECT_EQ(mapped(plan().to_test, &SlurmNode::name), all);
  options.site.partition = "long";
  const auto of_one = plan();
  EXPECT_THAT(mapped(of_one.to_test, &SlurmNode::name), ElementsAre("n1", "n2"));
  EXPECT_THAT(of_one.script_for({nodes.at(0)}, options.out).text(), HasSubstr("--partition=long\n"));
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

TEST_F(RetestReservation, AfterAnyExceptionTheNodeIsDrainedAgainAndTheReservationGoes) {
  slurm.drain("n1", "bad fan");
  options.is_retest = options.resumes = true;
  const auto planned = plan();
  const auto fail_once_resumed = [&](const std::string&) {
    EXPECT_THAT(drained(), IsEmpty());
    throw std::logic_error{"a bug"};
  };
  // The clean-up looks for jobs to cancel. Without squeue, that step fails too.
  const auto path = variable("PATH").value_or("");
  setenv("PATH", "/none", 1);
  Interruption interruption;
  const auto accepted = accept(planned, *journal, slurm, reservations, interruption, {fail_once_resumed});
  setenv("PATH", path.c_str(), 1);
  EXPECT_THAT(accepted.troubles, ElementsAre("a bug", HasSubstr("squeue")));
  EXPECT_EQ(accepted.fleet.verdict, Status::inconclusive);
  EXPECT_EQ(slurm.view_of("n1").describe_state(), "IDLE+DRAIN (bad fan)");
  EXPECT_THAT(reservations.state, IsEmpty());
}

}  // namespace
}  // namespace gpuvet::test
