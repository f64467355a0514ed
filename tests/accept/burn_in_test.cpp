// One burn-in on real Slurm.
#include "tests/support/cluster.hpp"

namespace gpuvet::test {
namespace {

using testing::ContainsRegex;
using BurnIns = ClusterTest;

TEST_F(BurnIns, OneThatIsKilledLosesNoRoundAndANodeThatWentDownStaysFailed) {
  ASSERT_NO_FATAL_FAILURE(play(Words(3, tiny("single-h100", 1)), R"sh(
    scontrol update PartitionName=gpu MaxTime=60
    scontrol create reservation ReservationName=up StartTime=now Duration=120 Nodes='n[1-3]' Users=root Flags=MAINT,IGNORE_JOBS
    accept=(gpuvet accept --partition gpu --only runtime.kernel --reservation up --out out)
    record unreadable "${accept[@]}" --burn-in 72 --submit
    record too_long "${accept[@]}" --burn-in 2h --submit
    record plan "${accept[@]}" --burn-in '100 min'
    test ! -e out

    burn_in=("${accept[@]}" --burn-in 4s --duration 2 --drain-failed --submit)
    "${burn_in[@]}" 2>killed.log &
    await test -e out/burn-in/2/nodes/n3/report.json
    kill -KILL $! && ! wait $!
    scontrol update NodeName=n3 State=DOWN Reason='no power'
    controller=$(cat "$GPUVET_CLUSTER/slurmctld.pid")
    kill "$controller"; await test ! -e "/proc/$controller/cwd"; slurmctld
    record out "${burn_in[@]}"; record states node_states
    record jobs squeue --noheader --states=all --format=%j

    scontrol update NodeName=n3 State=RESUME
    record plain "${accept[@]}" --retry-failed --submit --json
    record repaired "${accept[@]}" --burn-in 4s --duration 4 --retry-failed --submit --json
    record history gpuvet history out
  )sh"));
  EXPECT_EQ(recorded("unreadable").status, 2);
  EXPECT_THAT(recorded("too_long").err, HasSubstr("extend the reservation"));
  EXPECT_THAT(recorded("plan").out, HasSubstr("3 rounds of 33m20s on 3 nodes at once, 5.00 node-hours"));

  EXPECT_EQ(recorded("out").status, 1);
  EXPECT_THAT(recorded("out").out, HasSubstr("went down"));
  EXPECT_THAT(recorded("out").err, HasSubstr("round 2 is stored: 2 nodes passed it; failed so far: n3"));
  EXPECT_THAT(recorded("states").out,
              ContainsRegex("n3 [^ ]* no power; gpuvet: SIMULATED hardware.node-failed.*--burn-in 4s"));
  EXPECT_THAT(recorded("jobs").out, testing::AllOf(HasSubstr("+"), HasSubstr("n1@2"), Not(HasSubstr("@3"))));
  const auto verdicts_of = [&](const std::string& name) {
    auto fleet = recorded(name);
    fleet.report = json::parse(fleet.out);
    return verdicts_in(fleet);
  };
  EXPECT_EQ(verdicts_of("plain"), "n1 pass, n2 pass, n3 fail");
  EXPECT_EQ(verdicts_of("repaired"), "n1 pass, n2 pass, n3 pass") << recorded("repaired").err;
  const auto hours = json::parse(recorded("repaired").out).at("burn_in").at("nodes");
  for (const auto& node : hours)
    EXPECT_NEAR(node.at("hours_under_load").get<double>() * 3600, 4, 0.5) << node;
  EXPECT_THAT(recorded("history").out, HasSubstr("hardware.node-failed in n3"));
}

TEST_F(BurnIns, TheReportOfAFailedRoundBecomesTheNodesOwn) {
  ASSERT_NO_FATAL_FAILURE(play({tiny("single-h100", 1), "--fault", "unit-wrong:gpu=0,sm=0,unit=fp32"}, R"sh(
    record out gpuvet accept --nodes n1 --only driver --burn-in 2s --duration 2 --out out --submit
    record ticket gpuvet ticket out/nodes/n1
  )sh"));
  EXPECT_THAT(recorded("out"), EndsWith(1, "hardware.compute"));
  EXPECT_EQ(text_of("out/nodes/n1/report.json"), text_of("out/burn-in/1/nodes/n1/report.json"));
  EXPECT_THAT(recorded("ticket").out, ContainsRegex("GPUs seen: +1 x NVIDIA H100"));
}

TEST_F(BurnIns, ANodeThatGoesDownInAPlainAcceptLeavesATrace) {
  ASSERT_NO_FATAL_FAILURE(play({tiny("single-h100", 1)}, R"sh(
    accept=(gpuvet accept --nodes n1 --level long --only compute.sustained --duration 3 --out out --submit)
    record down "${accept[@]}" &
    await test -e out/nodes/n1/report.json
    scontrol update NodeName=n1 State=DOWN Reason='Node unexpectedly rebooted'
    wait
    scontrol update NodeName=n1 State=RESUME
    record out "${accept[@]}"
    record history gpuvet history out
  )sh"));
  EXPECT_THAT(recorded("down").out, HasSubstr("went down (Node unexpectedly rebooted)"));
  EXPECT_THAT(recorded("out"), EndsWith(1, "hardware.node-failed"));
  EXPECT_THAT(recorded("history").out, HasSubstr("hardware.node-failed in n1"));
}

}  // namespace
}  // namespace gpuvet::test
