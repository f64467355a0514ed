// What the hooks remember over days, reboots and crashes, against a stand-in for scontrol.
#include "tests/hooks/remembering.hpp"
#include "harness/hooks/state_folder.hpp"
#include "harness/hooks/stored_verdicts.hpp"
#include "harness/judge/verdict.hpp"
#include "harness/model/catalogue.hpp"

namespace gpuvet::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::StartsWith;

TEST_F(Remembering, AGpuThatVanishesKeepsTheNodeDrainedUntilItIsBackOrTheAdministratorSaysSo) {
  EXPECT_THAT(
      story(R"sh(
    at() { check --simulate pcie-l40s "$@"; }; gone=--fault=gpu-missing:gpu=3
    at; at --fault off-bus:gpu=3; at $gone; at $gone; at; at
    at $gone; echo 'IDLE|' >nodes/n1; at $gone
    rm -r state; STUB_GPUS=4 at $gone)sh"),
      ElementsAre(sound, drained_for("hardware.fallen-off-bus"), drained_for("hardware."),
                  drained_for("hardware."), passes_but_drained, sound, drained_for("hardware.gpu-missing"),
                  sound, AllOf(drained_for("hardware.gpu-missing"), HasSubstr("Gres="))))
      << said();
}

TEST_F(Remembering, APortThatIsStillDownAfterABootAndACounterThatGrewAreNotResumed) {
  EXPECT_THAT(story(R"sh(
    on 'check; echo "1: DOWN" >$port/state; echo "2: Polling" >$port/phys_state; check
        boot second; for counter in $port/counters/*; do echo 0 >$counter; done; check; check'
    rm -r state; echo 'IDLE|' >nodes/n1
    on 'check; echo 50000 >$port/counters/symbol_error; check; check; check')sh"),
              ElementsAre(sound, drained_for("network.port-down"), drained_for("network.port-down"),
                          drained_for("network.port-down"), sound, drained_for("network.link-errors"),
                          drained_for("network.link-errors"),
                          AllOf(drained_for("network.link-errors"), HasSubstr("gpuvet retest"))))
      << said();
}

TEST_F(Remembering, AnXidWaitsBehindAnotherDrainAndAResumeOverrulesItOnlyOnceItWasNamed) {
  EXPECT_THAT(story(R"sh(
    on 'check; echo "IDLE+DRAIN|kernel update" >nodes/n1; xid 74 11; echo 3 >$port/counters/link_downed; check
        echo "IDLE|" >nodes/n1; check
        echo "IDLE+MAINTENANCE|" >nodes/n1; check
        echo "IDLE|" >nodes/n1; check')sh"),
              ElementsAre(sound, "1 IDLE+DRAIN|kernel update",
                          AllOf(drained_for("hardware.nvlink"), Not(HasSubstr("link-errors"))),
                          "1 IDLE+MAINTENANCE|", sound))
      << said();
}

TEST_F(Remembering, ASlowPortOutlivesABootAndAResumeOverrulesItOrAVanishedAdapter) {
  EXPECT_THAT(
      story(R"sh(
    on 'slow() { for rate in $node/sys/class/infiniband/mlx5_[01]/ports/1/rate; do echo "$1" >$rate; done; }
        check; slow "100 Gb/sec (4X EDR)"; check
        boot second; echo "30.0 1.0" >$node/proc/uptime; check; echo "900.0 1.0" >$node/proc/uptime; check; check
        echo "IDLE|" >nodes/n1; check
        slow "56 Gb/sec (4X FDR)"; check; echo "IDLE|" >nodes/n1; check
        rm -r ${port%/ports/1} $node/sys/bus/pci/devices/0000:08:00.0; check; echo "IDLE|" >nodes/n1; check')sh"),
      ElementsAre(sound, drained_for("network.port-slow"), passes_but_drained,
                  drained_for("network.port-slow"), drained_for("network.port-slow"), sound,
                  drained_for("network.port-slow"), sound, drained_for("network.adapter-missing"), sound))
      << said();
}

TEST_F(Remembering, TheRunOfARetestAnswersForFaultsThatNoReasonNames) {
  write("site.toml", "[[check]]\nname = 'x'\ncommand = ['test', '-e', 'ok']\n");
  EXPECT_THAT(story(R"sh(
    retest() { gpuvet run --level quick --state state --out retest "$@" >>said 2>&1; echo "run $?"; }
    export -f retest
    on 'check() { hook --drain --resume --state state --site site.toml; }
        touch ok; check; echo "IDLE+DRAIN|RMA 4411" >nodes/n1; rm ok; xid 74 11; check
        touch ok; retest --only runtime.kernel; retest --only site --site site.toml
        echo "IDLE+MAINTENANCE|" >nodes/n1; check
        retest --only runtime.kernel; echo "IDLE|" >nodes/n1; check
        rm -r ${port%/ports/1} $node/sys/bus/pci/devices/0000:08:00.0; retest --only runtime.kernel')sh"),
              ElementsAre(sound, "1 IDLE+DRAIN|RMA 4411", "run 3", "run 3", "1 IDLE+MAINTENANCE|", "run 0",
                          sound, "run 1"))
      << said();
  EXPECT_THAT(read_file(folder() / "retest/report.json").value_or(""), HasSubstr("mlx5_1 has vanished"));
}

TEST_F(Remembering, InAMaintenanceTheHookLeavesItsDrainForAcceptToSee) {
  EXPECT_THAT(story(R"sh(
    at() { check --simulate single-h100 "$@"; }
    at --fault row-remap:gpu=0; sed -i 's/+DRAIN/&+MAINTENANCE/' nodes/n1; at; at
    sed -i 's/+MAINTENANCE//' nodes/n1; at)sh"),
              ElementsAre(drained_for("hardware.row-remap"), HasSubstr("0 IDLE+DRAIN+MAINTENANCE|"),
                          HasSubstr("0 IDLE+DRAIN+MAINTENANCE|"), sound))
      << said();
}

TEST_F(Remembering, ADrainStaysTheHooksAfterARebootBySlurmAndAfterItsRecordIsLost) {
  EXPECT_THAT(story(R"sh(
    at() { check --simulate single-h100 "$@"; }; broken=--fault=row-remap:gpu=0
    at $broken; rm -r state; sed -i 's/$/ : reboot issued/' nodes/n1; at $broken; at; at)sh"),
              ElementsAre(drained_for("hardware.row-remap"), testing::EndsWith("(checks: health.rows)"),
                          passes_but_drained, sound))
      << said();
}

TEST_F(Remembering, StatusFollowsAWaiverThroughTheReportsAndAWorseFaultDoesNotInheritIt) {
  write("site.toml",
        "[[waiver]]\ncode = 'hardware.nvlink'\nuntil = 2098-01-01\nreason = 'RMA'\n"
        "[[waiver]]\ncode = 'hardware.row-remap'\nuntil = 2098-01-01\nreason = 'RMA'\n");
  EXPECT_THAT(
      story(R"sh(
    on 'at() { check --out reports --site site.toml >/dev/null; }
        at; xid 74 11; at; sed -i s/2098/2099/ site.toml; at'
    gpuvet status reports | grep hardware
    rm -r state; at() { check --site site.toml --simulate single-h100 "$@"; }
    at --fault row-remap:gpu=0; echo typo >>site.toml; at --fault row-remap-failed:gpu=0)sh"),
      ElementsAre("n1: hardware.nvlink until 2099-01-01 (RMA)", sound, drained_for("hardware.row-remap")))
      << said();
}

TEST_F(Remembering, StatusKeepsTheOrderOfReportsWhenTheClockIsSetBack) {
  const auto store = [&](Status verdict, const std::string& started) {
    Report report{.node = "n1", .started = started};
    report.seed = 1;
    auto& check = report.checks.emplace_back(CheckResult{.name = "site.x", .status = verdict});
    if (verdict == Status::fail) check.findings.push_back(finding(codes::site_command, "broken"));
    conclude(report, {});
    store_if_changed(report, folder() / "reports");
    return story("gpuvet status reports >/dev/null; echo $?");
  };
  EXPECT_THAT(store(Status::pass, "2025-01-01T12:00:00Z"), ElementsAre("0"));
  EXPECT_THAT(store(Status::fail, "2025-01-01T10:00:00Z"), ElementsAre("1"));
  EXPECT_THAT(store(Status::pass, "2025-01-01T10:00:00Z"), ElementsAre("0"));
}

TEST_F(Remembering, ALaterPassInAnotherFolderClosesAFaultForStatus) {
  EXPECT_THAT(story(R"sh(
    hook --state state --simulate single-h100 --fault row-remap:gpu=0 >/dev/null
    sed -i -E 's/"last_seen":[0-9]+/"last_seen":1700000000/' state/health.json
    for check in driver.module health.rows; do
      gpuvet run --simulate single-h100 --level quick --only $check --out $check/nodes/n1 >>said
      gpuvet status state $check >>said; echo $?
    done)sh"),
              ElementsAre("1", "0"))
      << said();
}

TEST_F(Remembering, AHookThatIsKilledOrHasNoLockStillOwnsItsDrain) {
  write("site.toml", "[[check]]\nname = 'x'\ncommand = ['test', '-e', 'ok']\n");
  EXPECT_THAT(story(R"sh(
    touch die; on 'check --site site.toml; touch ok; check --site site.toml; check --site site.toml
        rm ok; flock state/.lock bash -c "check --site site.toml"; touch ok; check --site site.toml; check --site site.toml')sh"),
              ElementsAre(StartsWith("137 IDLE+DRAIN"), passes_but_drained, sound,
                          drained_for("site.command"), passes_but_drained, sound))
      << said();
}

TEST_F(Remembering, TheDrainThatSlurmShowsReplacesAnEarlierOneOfTheRecord) {
  write("site.toml", "[[check]]\nname = 'x'\ncommand = ['sh', '-c', '! cat trouble']\n");
  EXPECT_THAT(story(R"sh(
    on 'echo one >trouble; check --site site.toml; echo "IDLE|" >nodes/n1
        echo two >trouble; flock state/.lock bash -c "check --site site.toml"
        rm trouble; check --site site.toml; check --site site.toml'
    rm -r state; at() { check --simulate single-h100 "$@"; }; broken=--fault=row-remap-failed:gpu=0
    at $broken
    SLURM_JOB_ID=1 SLURM_JOB_GPUS=0 gpuvet hook prolog --state state --simulate single-h100 $broken >>said
    echo 'IDLE+DRAIN|Prolog error' >nodes/n1
    at $broken; at; at)sh"),
              ElementsAre(drained_for("site.command"), AllOf(drained_for("site.command"), HasSubstr("two")),
                          passes_but_drained, sound, drained_for("hardware.row-remap"),
                          drained_for("hardware.row-remap"), passes_but_drained, sound))
      << said();
}

TEST_F(Remembering, AnUncorrectableErrorThatTheEpilogSawOutlivesItsCounter) {
  EXPECT_THAT(story(R"sh(
    at() { check --simulate single-h100 "$@"; }
    SLURM_JOB_ID=1 SLURM_JOB_GPUS=0 gpuvet hook epilog --state state --simulate single-h100 --fault ecc:gpu=0 >>said
    echo 'IDLE+DRAIN|Epilog error' >nodes/n1
    at >/dev/null; at)sh"),
              ElementsAre(AllOf(drained_for("hardware.ecc-uncorrectable"), HasSubstr("gpuvet retest"))))
      << said();
}

TEST_F(Remembering, APrologsNoteNeverClaimsTheAdministratorsDrain) {
  EXPECT_THAT(story(R"sh(
    at() { check --simulate single-h100 "$@"; }; broken=--fault=row-remap-failed:gpu=0
    at $broken
    SLURM_JOB_ID=1 SLURM_JOB_GPUS=0 gpuvet hook prolog --state state --simulate single-h100 $broken >>said
    echo 'IDLE+DRAIN|new fan' >nodes/n1
    at; at)sh"),
              ElementsAre(drained_for("hardware.row-remap"), "0 IDLE+DRAIN|new fan", "0 IDLE+DRAIN|new fan"))
      << said();
}

TEST_F(Remembering, ANoteThatChangedAfterItWasReadIsKeptForTheNextCall) {
  const auto take_in_notes = [&](const std::function<void()>& meanwhile) {
    StateFolder holder{folder() / "state", "n1", false};
    EXPECT_TRUE(holder.lock());
    auto state = holder.read([](const std::string& warning) { ADD_FAILURE() << warning; });
    meanwhile();
    holder.write(state);
    return state.record;
  };
  StateFolder second{folder() / "state", "n1", false};
  HookState note;
  note.record.node = "n1";
  second.write(note);
  note.record.drain.emplace().reason = "gpuvet: site.command: x";
  EXPECT_FALSE(take_in_notes([&] { second.write(note); }).drain);
  EXPECT_TRUE(take_in_notes([] {}).drain);
  EXPECT_THAT(list_folder(folder() / "state").value(), testing::SizeIs(2)) << "the lock and health.json";
}

TEST_F(Remembering, AFaultThatIsHeldBackObeysAWaiverAndStaysWithItsOwnNode) {
  write("site.toml", "[[waiver]]\ncode = 'hardware.nvlink'\nuntil = 2099-01-01\nreason = 'RMA'\n");
  EXPECT_THAT(story(R"sh(
    echo 'IDLE+DRAIN|gpuvet: hardware.nvlink: x' | tee nodes/n3 >nodes/n4
    on 'check; xid 74 11; check; echo "IDLE|" >nodes/n3
        SLURMD_NODENAME=n2 check
        check --site site.toml; echo typo >>site.toml; check --site site.toml; check')sh"),
              ElementsAre(sound, "1 IDLE|", sound, sound, sound, drained_for("hardware.nvlink")))
      << said();
  EXPECT_THAT(
      said(),
      HasSubstr("NOT drained: gpuvet has drained 2 of the 20 nodes of partition gpu for hardware.nvlink"));
}

TEST_F(Remembering, TheLimitHoldsBackNeitherAnotherCodeNorWhatTheDriverReports) {
  EXPECT_THAT(story(R"sh(
    for code in hardware.ecc-uncorrectable host.requirement; do
      for fault in ecc:gpu=0 nvlink-down:gpu=0,link=1; do
        for name in n2 n3 n4; do echo "IDLE+DRAIN|gpuvet: $code: x" >"nodes/$name"; done
        echo 'IDLE|' >nodes/n1; hook --drain --simulate "$SMALL" --fault "$fault"
      done
    done)sh"),
              AllOf(testing::SizeIs(4), testing::Each(drained_for("hardware."))));
}

TEST_F(Remembering, ABadSiteFileOrStateStopsNoCheckAndIsNoPass) {
  write("site.toml", "[[node]]\nmodle = 'x'\n");
  EXPECT_THAT(story(R"sh(
    verdict() { grep -o 'verdict="[a-z]*"} 1' metrics; }
    hook --site site.toml --simulate "$SMALL" --fault off-bus:gpu=0
    hook --site site.toml --simulate "$SMALL" --prometheus metrics; verdict
    mkdir -m 775 state; check --simulate "$SMALL" --prometheus metrics; verdict
    hook --simulate cpu-only --prometheus metrics; verdict)sh"),
              ElementsAre("1 IDLE|", sound, HasSubstr("inconclusive"), sound, HasSubstr("inconclusive"),
                          sound, HasSubstr("pass")))
      << said();
  EXPECT_THAT(said(), testing::ContainsRegex("line 2.*chmod go-w"));
}

TEST_F(Remembering, HeatAndANarrowLinkUnderAJobDrainUntilARetest) {
  EXPECT_THAT(story(R"sh(
    for fault in throttle:gpu=1 pcie-narrow:gpu=1; do
      rm -rf state; echo 'IDLE|' >nodes/n1
      check --simulate "$SMALL" --fault "$fault" --fault device-busy:gpu=1
    done
    check --simulate "$SMALL"; check --simulate "$SMALL")sh"),
              ElementsAre(drained_for("hardware.throttled"), drained_for("hardware.pcie"),
                          drained_for("hardware.pcie"), drained_for("hardware.pcie")))
      << said();
}

TEST_F(Remembering, TheHealthCheckTakesOverThePrologsDrainAndItsFaultReachesTheHistory) {
  EXPECT_THAT(story(R"sh(
    at() { check --out reports --simulate single-h100 "$@"; }
    at; at
    SLURM_JOB_ID=1 SLURM_JOB_GPUS=0 gpuvet hook prolog --state state --simulate single-h100 --fault row-remap-failed:gpu=0
    echo 'IDLE+DRAIN|Prolog error' >nodes/n1
    at --fault row-remap-failed:gpu=0; at --fault row-remap-failed:gpu=0
    gpuvet ticket reports | grep -c -m1 row-remap
    at; at; ls reports/nodes/n1 | wc -l
    gpuvet history reports --json | grep -o -m1 '"episodes":1.*"failing":false')sh"),
              ElementsAre(sound, sound, StartsWith("gpuvet: hardware.row-remap"),
                          drained_for("hardware.row-remap"), drained_for("hardware.row-remap"), "1",
                          passes_but_drained, sound, "3", StartsWith("\"episodes\":1")))
      << said();
}

TEST_F(Remembering, GresThatCountsMigInstancesDrainsNoNodeThatIsStillBooting) {
  EXPECT_THAT(
      story(R"sh(
    STUB_GPUS=14 on 'echo "30.0 1.0" >$node/proc/uptime; check; echo "900.0 1.0" >$node/proc/uptime; check')sh"),
      ElementsAre(sound, AllOf(drained_for("visibility.fewer-than-allocated"), HasSubstr("MIG is off"))))
      << said();
}

TEST_F(Remembering, AHealthyNodeAsksSlurmOnlyOnItsFirstCall) {
  EXPECT_THAT(story(R"sh(on 'check; check; check'; wc -l <nodes.calls)sh"),
              ElementsAre(sound, sound, sound, "1"));
}

TEST_F(Remembering, TheStatesOfTheLastReleaseKeepTheirFaults) {
  EXPECT_THAT(story(R"sh(
    cp -r "$RELEASED/6bbe9bc/pending" state; chmod -R go-w state; on check
    rm -r state; cp -r "$RELEASED/6bbe9bc/drained" state; chmod -R go-w state
    echo "IDLE+DRAIN|$(grep -o 'gpuvet: [^"]*' state/health.json)" >nodes/n1
    on 'check; check; check; echo "IDLE|" >nodes/n1; check')sh"),
              ElementsAre(drained_for("hardware.nvlink"), HasSubstr("DRAIN"), HasSubstr("DRAIN"),
                          HasSubstr("DRAIN|gpuvet: hardware.nvlink"), sound))
      << said();
}

TEST_F(Remembering, TheFoldersOfBothReleasesContinueWithTheirFailures) {
  EXPECT_THAT(story(R"sh(
    cp -r "$RELEASED/6bbe9bc/accepted" new; cp -r "$RELEASED/5d0be1b/accepted" old; chmod -R go-w new old
    accept() { gpuvet accept --nodes 'n[1-3]' --level quick --only health.rows --out new --submit "$@" 2>>said | grep '^passed\|^failed'; }
    gpuvet status new >>said; echo $?
    accept --drain-failed; cat nodes/n2
    gpuvet status new --json | grep -c hardware.row-remap
    echo 'IDLE|' >nodes/n2; gpuvet status new >>said; echo $?
    gpuvet accept --nodes 'n[1-2]' --only driver --out old | head -n 1
    echo '{"schema": 2, "rec' >new/acceptance.json
    gpuvet accept --nodes n1 --level quick --only health.rows --older-than 99999 --out new --submit >>said 2>&1; ls new/*.damaged)sh"),
              ElementsAre("1", "passed: n[1,3]", "failed: n2",
                          StartsWith("IDLE+DRAIN|gpuvet: SIMULATED hardware.row-remap"), "2", "0",
                          HasSubstr("no job, kept"), "new/acceptance.json.damaged"))
      << said();
  EXPECT_THAT(said(),
              testing::ContainsRegex("IN SERVICE with an open fault:.  n2: hardware.row-remap.*was damaged"));
}

TEST_F(Remembering, WhatStatusAndRetestPrintLosesItsNamesInRedaction) {
  EXPECT_THAT(story(R"sh(
    rm nodes/*; export SLURMD_NODENAME=heron017; echo 'IDLE|' >nodes/heron017; echo 'DOWN|fan' >nodes/heron018
    check --out reports --simulate single-h100 --fault ecc:gpu=0 >/dev/null; unset SLURMD_NODENAME
    for command in 'status reports' 'status reports --json' 'retest heron01[7-8] --out out' 'accept --nodes heron017 --out out'; do
      gpuvet $command >printed; echo "$(grep -c -m1 heron printed) $(gpuvet redact printed 2>/dev/null | grep heron)"
    done)sh"),
              AllOf(testing::SizeIs(4), testing::Each("1")));
}

TEST_F(Remembering, RootRefusesAFolderThatOthersCanChangeAndASimulationReturnsNoNode) {
  if (geteuid() != 0) GTEST_SKIP() << "only root asks this of a folder";
  EXPECT_THAT(story(R"sh(
    mkdir -m 777 open; gpuvet accept --nodes n1 --out open --submit 2>&1
    gpuvet retest n1 --simulate single-h100 --out out --submit 2>&1
    printf '\n[[node]]\nhosts = "gpu7"\ngpus = 8\n' >site.toml; gpuvet retest n1 --site site.toml --out out 2>&1)sh"),
              ElementsAre(HasSubstr("chmod go-w"), HasSubstr("tests no real node"), HasSubstr("line 2")));
}

}  // namespace
}  // namespace gpuvet::test
