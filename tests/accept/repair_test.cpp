// From a fault to its repair, on real Slurm, with the hooks' scripts as they are shipped.
#include "tests/support/cluster.hpp"

namespace gpuvet::test {
namespace {

using testing::ContainsRegex;
using Repairs = ClusterTest;

TEST_F(Repairs, TheHookDrainsStatusShowsItAndRetestReturnsTheNode) {
  ASSERT_NO_FATAL_FAILURE(play(
      Words(3, tiny("dgx-a100", 2)) + Words{"--fault", "ecc:gpu=0,node=n2", "--fault", "ecc:gpu=1,node=n2"},
      R"sh(
    health() { on-node "$1" sh "$GPUVET_BUILD/share/gpuvet/sbatch/hooks/health" || true; }
    xid() {
      on-node "$1" sh -c ': >"$GPUVET_SIMULATED_NODE/dev/kmsg"'; health "$1"
      on-node "$1" sh -c 'echo "4,11,99,-;NVRM: Xid (PCI:0000:07:00): 74, pid=1" >"$GPUVET_SIMULATED_NODE/dev/kmsg"'
      health "$1"
    }
    xid n1
    record refused gpuvet accept --nodes n2 --only runtime.kernel --submit --out refused
    record by_prolog node_states
    SLURMD_NODENAME=n2 gpuvet run --simulate single-h100 --only driver --out baseline
    record compared gpuvet compare baseline refused
    health n2
    record status gpuvet status --json

    retest() { record "$1" gpuvet retest "$2" --submit --out "$1" "${@:3}"; record "$1-states" node_states; }
    retest idle n1 --only driver
    health n1
    scontrol update NodeName=n3 State=DRAIN Reason='RMA 4411'; xid n3
    retest loaded 'n[1-3]' --only runtime.kernel
    await node_is n1 idle; await node_is n3 idle
    health n1; health n3
    record reservations scontrol show reservation
    record after gpuvet status loaded
    srun --nodelist=n1 --gres=gpu:1 true
  )sh"));
  EXPECT_THAT(recorded("refused"), EndsWith(1, "scheduler.prolog-failed"));
  EXPECT_THAT(recorded("refused").first_finding().value("remedy", ""), HasSubstr("gpuvet hook health"));
  EXPECT_THAT(recorded("compared").out,
              testing::AllOf(HasSubstr("scheduler.prolog-failed"), Not(HasSubstr("GPUs: 1 -> 0"))));
  EXPECT_THAT(recorded("by_prolog").out, HasSubstr("n2 drained Prolog error"));
  const auto nodes = json::parse(recorded("status").out).at("nodes");
  EXPECT_EQ(nodes.at(0).at("faults").at(0).at("code"), "hardware.nvlink");
  EXPECT_EQ(nodes.at(1).at("faults").at(0).at("code"), "hardware.ecc-uncorrectable");
  EXPECT_EQ(nodes.at(2).at("faults").size(), 0);

  EXPECT_EQ(verdicts_in(recorded("idle")), "n1 inconclusive");
  EXPECT_THAT(recorded("idle-states").out, ContainsRegex("n1 drained.? gpuvet: SIMULATED hardware.nvlink"));
  EXPECT_EQ(verdicts_in(recorded("loaded")), "n1 pass, n2 fail, n3 pass") << recorded("loaded").err;
  EXPECT_THAT(recorded("loaded-states").out, ContainsRegex("n2 drained.? gpuvet: SIMULATED hardware.ecc"));
  EXPECT_THAT(recorded("reservations").out, HasSubstr("No reservations"));
  EXPECT_EQ(recorded("after").status, 0);
  EXPECT_THAT(recorded("after").out,
              ContainsRegex("n2: .*hardware.ecc.*n.1,3.: within a day.*2 of 3 nodes in service"));
}

TEST_F(Repairs, ARetestThatLeavesOutTheCheckOfTheFaultReturnsNoNode) {
  write("site.toml", "[[node]]\ngpus = 1\n[[check]]\nname = 'x'\ncommand = ['true']\n");
  ASSERT_NO_FATAL_FAILURE(play(Words(4, tiny("single-h100", 1)), R"sh(
    scontrol update NodeName=n1 State=DRAIN Reason='gpuvet: site.command: broken'
    scontrol update NodeName=n2 State=DRAIN Reason='ask Bob; gpuvet: hardware.pcie: x (and 1 more: host.requirement)'
    scontrol update NodeName=n3 State=DRAIN Reason='gpuvet: hardware.memory: a wrong word'
    scontrol update NodeName=n4 State=DRAIN Reason='gpuvet: performance.host-bandwidth: slow'
    retest() { record "$1" gpuvet retest 'n[1-4]' --submit --out "$1" "${@:2}"; record "$1-states" node_states; }
    retest narrow --only runtime.kernel
    retest wide --site site.toml --only site --only memory.addresses --only memory.host_bandwidth
  )sh"));
  EXPECT_EQ(verdicts_in(recorded("narrow")),
            "n1 inconclusive, n2 inconclusive, n3 inconclusive, n4 inconclusive");
  EXPECT_THAT(node_in(recorded("narrow"), "n1").value("reason", ""), HasSubstr("--site"));
  EXPECT_THAT(recorded("narrow-states").out, Not(HasSubstr("idle")));
  EXPECT_THAT(recorded("narrow-states").out, HasSubstr("ask Bob"));
  EXPECT_EQ(verdicts_in(recorded("wide")), "n1 pass, n2 pass, n3 pass, n4 pass") << recorded("wide").out;
  EXPECT_THAT(recorded("wide-states").out, Not(HasSubstr("drain")));
}

TEST_F(Repairs, NeitherARebootNorANewReasonReturnsANodeThatAcceptDrained) {
  write("site.toml",
        "[[check]]\nname = 'x'\ncommand = ['test', '-e', '" + (folder() / "ok").string() + "']\n");
  ASSERT_NO_FATAL_FAILURE(play({tiny("single-h100", 1), "--health-check", "3600"}, R"sh(
    health() { on-node n1 "$GPUVET_CLUSTER/health"; }
    record failed gpuvet accept --nodes n1 --only site --site site.toml --drain-failed --submit --out failed
    health
    scontrol reboot ASAP nextstate=RESUME reason='new kernel' n1
    await node_is n1 fail
    health; record back node_states

    scontrol update NodeName=n1 State=DRAIN Reason='RMA 4411'; health; touch ok
    record narrow gpuvet retest n1 --only runtime.kernel --submit --out narrow; record narrow-states node_states
    scontrol update NodeName=n1 State=DRAIN Reason='RMA 4411'; health
    record wide gpuvet retest n1 --only site --site site.toml --submit --out wide
    health; record wide-states node_states
  )sh"));
  EXPECT_THAT(recorded("back").out,
              ContainsRegex("n1 drained new kernel; gpuvet: SIMULATED site.command.*FILE.\n"));
  EXPECT_EQ(verdicts_in(recorded("narrow")), "n1 inconclusive");
  EXPECT_THAT(recorded("narrow-states").out,
              ContainsRegex("n1 drained.? RMA 4411; gpuvet: SIMULATED site.command"));
  EXPECT_EQ(verdicts_in(recorded("wide")), "n1 pass");
  EXPECT_THAT(recorded("wide-states").out, HasSubstr("n1 idle"));
}

TEST_F(Repairs, APatrolDrainsAtOnceAndWithinTheLimitAndIsSilentWhenNothingIsNew) {
  write("site.toml", "[[check]]\nname = 'x'\ntimeout = 99\ncommand = ['sh', '-c', 'n=$(hostname); test -e " +
                         folder().string() + "/slow.$n && sleep 90; ! test -e " + folder().string() +
                         "/bad.$n']\n");
  ASSERT_NO_FATAL_FAILURE(
      play(Words(3, tiny("single-h100", 1)) + Words{"--set", "PartitionName=other Nodes=n3"}, R"sh(
    patrol=(gpuvet accept --nodes 'n[1-3]' --level quick --only site --site site.toml --idle --older-than 7 --drain-failed --submit --out out)
    touch bad.n1 slow.n2
    "${patrol[@]}" 2>killed.log &
    await node_is n1 drained
    await node_is n2 allocated
    kill -KILL $! && ! wait $!
    scancel --nodelist=n2; await queue_is_empty; mv slow.n2 bad.n2
    record held "${patrol[@]}"; record held-states node_states

    rm bad.n?; echo '# mended' >>site.toml; sed -i s/99/98/ site.toml
    scontrol update NodeName=n1 State=RESUME
    await node_is n1 idle
    record mended "${patrol[@]}"; record mended-states node_states
    record quiet "${patrol[@]}"
    record history gpuvet history out

    busy=$(sbatch --parsable --nodelist=n2 --gres=gpu:1 --wrap 'sleep 200'); await job_is "$busy" RUNNING
    touch bad.n2
    for _ in 1 2; do gpuvet accept --nodes n2 --level quick --only site --site site.toml --idle --older-than 0 --submit --out out; done
    record queued squeue --noheader --states=PENDING --format=%j
    scancel "$busy"; await queue_is_empty
    record found "${patrol[@]}"; record found-states node_states
  )sh"));
  EXPECT_EQ(recorded("held").status, 1);
  EXPECT_THAT(recorded("held").err, HasSubstr("n2 is faulty, but was NOT drained"));
  EXPECT_THAT(recorded("held-states").out,
              ContainsRegex("n1 drained gpuvet: SIMULATED site.command.*n2 idle"));
  EXPECT_EQ(recorded("mended").status, 0) << recorded("mended").out << recorded("mended").err;
  EXPECT_THAT(recorded("mended-states").out, Not(HasSubstr("drain")));
  EXPECT_EQ(recorded("quiet").status, 0);
  EXPECT_EQ(recorded("quiet").out + recorded("quiet").err, "");
  EXPECT_THAT(recorded("history").out, ContainsRegex("site.command in n1.*site.command in n2"));
  EXPECT_THAT(recorded("queued").out, testing::MatchesRegex("gpuvet-[0-9a-f]*-n2\n"));
  EXPECT_EQ(recorded("found").status, 1);
  EXPECT_THAT(recorded("found-states").out, HasSubstr("n2 drained gpuvet: SIMULATED site.command"));
}

TEST_F(Repairs, AnOldPassReleasesNoNodeAndOddNodesNeedNoPartner) {
  ASSERT_NO_FATAL_FAILURE(
      play(Words(2, tiny("dgx-a100", 2)) + Words{tiny("single-h100", 1), "cpu-only"}, R"sh(
    day() {
      scontrol create reservation ReservationName=up StartTime=now Duration="$2" Nodes='n[1-4]' Users=root Flags=MAINT,IGNORE_JOBS
      record "$1" gpuvet accept --nodes 'n[1-4]' --only runtime.kernel --pairs --reservation up --resume-into-reservation \
        --release-passed --submit --out out
      mkdir "$1"; cp out/report.json "$1"
    }
    scontrol update NodeName='n[1-4]' State=DRAIN Reason=upgrade
    day first 60; record states node_states; record reservations scontrol show reservation
    day second 70
  )sh"));
  EXPECT_EQ(verdicts_in(recorded("first")), "n1 pass, n2 pass, n3 pass, n4 skip");
  EXPECT_THAT(recorded("states").out, Not(HasSubstr("drain")));
  EXPECT_THAT(recorded("reservations").out, HasSubstr("No reservations"));
  EXPECT_EQ(verdicts_in(recorded("second")), "n1 pass, n2 pass, n3 pass, n4 skip");
  EXPECT_THAT(recorded("second").out, Not(HasSubstr("kept")));
}

}  // namespace
}  // namespace gpuvet::test
