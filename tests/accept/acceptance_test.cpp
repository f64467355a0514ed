// `gpuvet accept` on real Slurm.
#include "tests/support/cluster.hpp"

namespace gpuvet::test {
namespace {

using Acceptance = ClusterTest;
using testing::ContainsRegex;

const Words corrupt_n2{"--fault", "peer-corrupt:gpu=0,peer=1,node=n2"};

TEST_F(Acceptance, GivesEveryNodeAVerdictAndCarriesOn) {
  ASSERT_NO_FATAL_FAILURE(play(small_nodes(3) + Words{"cpu-only"} + corrupt_n2, R"sh(
    scontrol update NodeName=n3 State=DRAIN Reason='new fan'
    accept() { gpuvet accept --partition gpu --level quick --out 'out %j $x' "$@"; }
    record plan accept
    record untouched sh -c 'squeue --noheader --states=all; ls -d out*'
    record first accept --submit --window 1
    cp -r 'out %j $x' first
    cp -r first out
    cp "$GPUVET_CLUSTER/slurmctld.log" .
    record states node_states
    record other_level accept --submit --only peer
    scontrol update NodeName=n3 State=RESUME
    record second accept --submit --drain-failed
    mv 'out %j $x' second
    record jobs squeue --noheader --states=all --sort=i --format='%N %b'
    record drained node_states
  )sh"));

  EXPECT_THAT(
      recorded("plan").out,
      ContainsRegex("n3: no job.*new fan.*n\\[1-2\\]: one exclusive job with 2 GPUs.*40 GPU-minutes"));
  EXPECT_EQ(recorded("untouched").out, "");
  const auto first = recorded("first");
  EXPECT_THAT(first, EndsWith(1, "peer.corruption"));
  ASSERT_EQ(verdicts_in(first), "n1 pass, n2 fail, n3 inconclusive, n4 skip");
  EXPECT_EQ(first.first_finding()["subject"]["node"], "n2");
  EXPECT_THAT(node_in(first, "n3").value("reason", ""), HasSubstr("DRAIN (new fan)"));
  EXPECT_THAT(first.out, HasSubstr("passed: n1\nfailed: n2\n"));
  EXPECT_THAT(first.err, ContainsRegex("\\[./3\\] n2 fail: peer.corruption"));
  EXPECT_EQ(recorded("first/nodes/n1").report.value("verdict", ""), "pass");
  EXPECT_EQ(recorded("states").out, "n1 idle none\nn2 idle none\nn3 drained new fan\nn4 idle none\n");
  expect_valid_json_report();
  EXPECT_THAT(text_of("slurmctld.log"), ContainsRegex("JobId=1 done.*submit_batch_job: JobId=2"))
      << "the window";

  EXPECT_EQ(recorded("other_level").status, 2);
  EXPECT_THAT(recorded("other_level").err, HasSubstr("same options"));
  EXPECT_EQ(verdicts_in(recorded("second")), "n1 pass, n2 fail, n3 pass, n4 skip");
  EXPECT_THAT(recorded("jobs").out, ContainsRegex("^n1 [a-z/:]*gpu:2.n2 [a-z/:]*gpu:2.n3 [a-z/:]*gpu:2.$"));
  EXPECT_THAT(recorded("drained").out,
              ContainsRegex("n1 idle none.n2 drained gpuvet: SIMULATED peer.corruption.*n3 idle none"));
}

TEST_F(Acceptance, TheReservationRoundTripReturnsOnlyThoseThatPass) {
  ASSERT_NO_FATAL_FAILURE(play(small_nodes(4) + corrupt_n2, R"sh(
    reserve() { scontrol create reservation Users=root Duration=60 "$@"; }
    reserve ReservationName=plain StartTime=now Nodes=n4 Flags=IGNORE_JOBS
    reserve ReservationName=later StartTime=now+1day Nodes=n4 Flags=MAINT
    reserve ReservationName=upgrade StartTime=now Nodes='n[1-3]' Flags=MAINT,IGNORE_JOBS
    scontrol update NodeName='n[1-2,4]' State=DRAIN Reason='ticket "42" [rack 7]'
    accept() { gpuvet accept --nodes 'n[1-4]' --only peer --submit --resume-into-reservation --out "$@"; }
    for name in plain later none; do record "$name" accept "$name" --reservation "$name"; done
    await node_is n3 maint
    record unnamed gpuvet accept --nodes n3 --submit --out unnamed
    record trip accept trip --reservation upgrade --release-passed --drain-failed
    record states node_states
    record kept scontrol show reservation upgrade
    scontrol update NodeName=n2 State=RESUME
    record again accept trip --reservation upgrade --release-passed --json
    record resumed_by_hand node_states
    scontrol update NodeName=n2 State=RESUME
    record anew gpuvet accept --nodes n2 --only peer --submit --reservation upgrade --drain-failed --out anew
    record drained_anew node_states
    scontrol update ReservationName=upgrade Nodes=n1
    record last gpuvet accept --nodes n1 --only peer --submit --reservation upgrade --release-passed --out last
    record left scontrol show reservation
  )sh"));

  for (const auto& [name, why] :
       Environment{{"plain", "lacks Flags=MAINT"}, {"later", "not active"}, {"none", "no reservation"}}) {
    EXPECT_EQ(recorded(name).status, 2) << name;
    EXPECT_THAT(recorded(name).err, HasSubstr(why));
  }
  EXPECT_THAT(recorded("unnamed"), testing::Field(&Outcome::out, HasSubstr("--reservation")));
  EXPECT_EQ(verdicts_in(recorded("trip")), "n1 pass, n2 fail, n3 pass, n4 inconclusive");
  EXPECT_THAT(recorded("trip").out, HasSubstr("n1 resumed and released from upgrade"));
  EXPECT_THAT(
      recorded("states").out,
      ContainsRegex(
          R"(n1 idle none.n2 drained.? ticket "42" \[rack 7\]; gpuvet: SIMULATED peer.corruption.*n3 idle none.n4 drained.? ticket "42" \[rack 7\])"));
  EXPECT_THAT(recorded("trip").err, HasSubstr(R"(n[1-2], drained for: ticket "42" [rack 7])"));
  EXPECT_THAT(recorded("kept").out, HasSubstr(" Nodes=n2 "));
  EXPECT_EQ(json::parse(recorded("again").out)["nodes"][0]["verdict"], "pass");
  EXPECT_THAT(recorded("resumed_by_hand").out,
              ContainsRegex("n2 drained.? gpuvet: SIMULATED peer.corruption"));
  EXPECT_THAT(recorded("drained_anew").out, ContainsRegex("n2 drained.? gpuvet: SIMULATED peer.corruption"));
  EXPECT_EQ(recorded("last").status, 0);
  EXPECT_THAT(recorded("left").out, Not(HasSubstr("upgrade")));
}

TEST_F(Acceptance, WhatDidNotRunIsInconclusiveInSlurmsWordsAndDrainsNothing) {
  // n5 has a GPU that Slurm does not know of, and n6 lacks one that it does.
  ASSERT_NO_FATAL_FAILURE(
      play(small_nodes(6) + Words{"--fault", "kernel-hang:gpu=0,node=n2", "--fault",
                                  "gpu-missing:gpu=1,node=n6", "--set", "PartitionName=other Nodes=n1"},
           R"sh(
    await job_is "$(sbatch --parsable --nodelist=n3 --wrap 'sleep 600')" RUNNING
    scontrol update NodeName=n4 State=DOWN Reason='no power'
    on-node n5 sh -c 'cd "$GPUVET_SIMULATED_NODE/sys/bus/pci/devices" && cp -a 0000:07:00.0 0000:ee:00.0'
    record mixed gpuvet accept --nodes 'n[2-6]' --only runtime --only scheduler --deadline 3 --drain-failed --submit --out mixed &
    await test -e mixed/nodes/n2/report.json
    scancel --nodelist=n2
    wait
    record states node_states
    record refused gpuvet accept --nodes n2 --partition other --submit --out refused
    echo "gpuvet = '/no/such/gpuvet'" >site.toml
    record silent gpuvet accept --nodes n1 --site site.toml --submit --out silent
    record unknown gpuvet accept --nodes 'n[1,9-11]' --out unknown
    record queue squeue --noheader --format=%j
  )sh"));

  const auto mixed = recorded("mixed");
  ASSERT_EQ(verdicts_in(mixed), "n2 inconclusive, n3 inconclusive, n4 inconclusive, n5 fail, n6 fail");
  EXPECT_THAT(node_in(mixed, "n2").value("reason", ""), ContainsRegex("CANCELLED.*SIGTERM"));
  EXPECT_THAT(node_in(mixed, "n3").value("reason", ""),
              ContainsRegex("PENDING after 3 s: (Resources|Priority)"));
  EXPECT_THAT(node_in(mixed, "n4").value("reason", ""), HasSubstr("DOWN (no power)"));
  EXPECT_THAT(mixed.codes(), testing::ElementsAre("scheduler.gres-misconfigured", "hardware.gpu-missing"));
  EXPECT_THAT(recorded("states").out,
              ContainsRegex("n2 idle none.*n5 idle none.n6 drained gpuvet: SIMULATED hardware.gpu-missing"));
  EXPECT_THAT(recorded("refused"), EndsWith(3, "scheduler.request-rejected"));
  EXPECT_THAT(node_in(recorded("silent"), "n1").value("reason", ""), HasSubstr("FAILED; it wrote no report"));
  EXPECT_EQ(recorded("unknown").status, 2);
  EXPECT_THAT(recorded("unknown").err, HasSubstr("no node n[9-11]"));
  EXPECT_EQ(recorded("queue").out, "wrap\n");
}

TEST_F(Acceptance, CtrlCCancelsOnlyItsOwnJobsAndAKilledRunIsTakenUp) {
  ASSERT_NO_FATAL_FAILURE(play(small_nodes(3) + Words{"--fault", "kernel-hang:gpu=0,node=n2"}, R"sh(
    scontrol create reservation ReservationName=upgrade Users=root Duration=60 StartTime=now Nodes='n[1-3]' Flags=MAINT,IGNORE_JOBS
    other=$(sbatch --parsable --reservation=upgrade --nodelist=n3 --job-name=gpuvet-node --wrap 'sleep 600')
    await job_is "$other" RUNNING
    scontrol update NodeName='n[1-2]' State=DRAIN Reason=upgrade
    options=(--nodes 'n[1-3]' --only runtime --timeout 600 --reservation upgrade --resume-into-reservation --submit --out fleet)
    start() {
      gpuvet accept "${options[@]}" 2>"$1" &
      await grep -q 'n1 pass' "$1"
      await node_is n2 'allocated$'
    }

    start killed.log
    record second gpuvet accept "${options[@]}"
    kill -KILL $! && ! wait $!
    start interrupted.log
    kill -INT $!
    record fleet wait $!
    await node_is n2 'drained$'
    record states node_states
    record jobs squeue --noheader --states=all --sort=i --format=%T
  )sh"));

  EXPECT_THAT(recorded("second").err, HasSubstr("another `gpuvet accept`"));
  const auto fleet = recorded("fleet");
  EXPECT_EQ(fleet.status, 130);
  EXPECT_EQ(fleet.report.value("interrupted", ""), "SIGINT");
  EXPECT_EQ(verdicts_in(fleet), "n1 pass, n2 inconclusive, n3 inconclusive");
  EXPECT_THAT(recorded("states").out, ContainsRegex("n1 maint none.n2 drained.? upgrade"));
  // The other job, and one of ours for each node, although we started twice.
  EXPECT_EQ(recorded("jobs").out, "RUNNING\nCOMPLETED\nCANCELLED\nCANCELLED\n");
}

TEST_F(Acceptance, AControllerThatStopsAnsweringCostsNoResult) {
  ASSERT_NO_FATAL_FAILURE(play(small_nodes(2) + Words{"--set", "MessageTimeout=1"}, R"sh(
    other=$(sbatch --parsable --nodelist=n2 --wrap 'sleep 600')
    await job_is "$other" RUNNING
    accept() { gpuvet accept --partition gpu --only runtime --deadline 6 --submit --out fleet; }
    record fleet accept &
    await grep -qs 'n1 pass' fleet.err
    controller=$(cat "$GPUVET_CLUSTER/slurmctld.pid")
    kill -STOP "$controller"
    wait
    record plan gpuvet accept --partition gpu --out plan
    record cancel gpuvet cancel "$other"
    kill -CONT "$controller"
    scancel "$other"
    cp -r fleet stopped
    record again accept
  )sh"));

  EXPECT_EQ(recorded("fleet").status, 3);
  EXPECT_THAT(recorded("fleet").err, HasSubstr("timed out"));
  EXPECT_EQ(verdicts_in(recorded("stopped")), "n1 pass, n2 inconclusive");
  for (const char* name : {"plan", "cancel"}) {
    EXPECT_EQ(recorded(name).status, 3);
    EXPECT_THAT(recorded(name).err, HasSubstr("timed out"));
  }
  EXPECT_EQ(recorded("again").status, 0) << recorded("again").out;
}

TEST_F(Acceptance, PairsBlameTheSlowNodeAndNotItsPartner) {
  const auto slow = "n" + std::to_string(1 + pick(4));
  ASSERT_NO_FATAL_FAILURE(
      play(small_nodes(4) + Words{"--fault", "slow-network:factor=0.7,node=" + slow}, "slow=" + slow + R"sh(
    record out gpuvet accept --partition gpu --only runtime --pairs --submit --out out
    cp -r out first
    scontrol create reservation ReservationName=upgrade Users=root Duration=60 StartTime=now Nodes="$slow" Flags=MAINT,IGNORE_JOBS
    record alone gpuvet accept --nodes "$slow" --only runtime --reservation upgrade --release-passed --submit --out out --json
    record kept scontrol show reservation upgrade
    scontrol delete ReservationName=upgrade
    record again gpuvet accept --partition gpu --only runtime --pairs --submit --out out --json
    rm -r out
    mv first out
  )sh"));

  for (const char* name : {"alone", "again"}) {
    const auto later = json::parse(recorded(name).out);
    EXPECT_EQ(later.at("reason"), "3 nodes passed, 1 failed, 0 inconclusive, 0 skipped") << name;
    EXPECT_EQ(later.at("findings").at(0).at("subject").at("node"), slow);
  }
  EXPECT_THAT(recorded("kept").out, HasSubstr(" Nodes=" + slow));

  const auto fleet = recorded("out");
  ASSERT_THAT(fleet, EndsWith(1, "performance.nccl-bandwidth"));
  EXPECT_EQ(fleet.report["findings"].size(), 1);
  EXPECT_EQ(fleet.first_finding()["subject"]["node"], slow);
  for (const auto& node : fleet.report["nodes"])
    EXPECT_EQ(node["verdict"], node["node"] == slow ? "fail" : "pass");
  EXPECT_EQ(fleet.report["pairs"].size(), 4);
  expect_valid_json_report();
}

}  // namespace
}  // namespace gpuvet::test
