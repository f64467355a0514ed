// `gpuvet run` and `gpuvet guard` in jobs with several nodes, on real Slurm.
#include "tests/support/cluster.hpp"

namespace gpuvet::test {
namespace {

using testing::ContainsRegex;

class GuardedJob : public ClusterTest {
 protected:
  void play_job(std::size_t nodes, const Words& more, const std::string& story) {
    environment["PYTHON"] = GPUVET_PYTHON;
    play(Words(nodes, tiny("dgx-a100", 2)) + more, R"sh(
    guard='gpuvet guard --only runtime.kernel'
    # start NAME SCRIPT OPTION...: submits a job on two nodes, whose log is NAME.log.
    start() { job=$(printf '#!/bin/bash\n%s\n' "$2" | sbatch --parsable --output="$1.log" --nodes=2 --gres=gpu:1 "${@:3}"); }
    finish() {
      await job_is_over "$job"
      scontrol show job "$job" >"$1.job"
    }
    # A requeued job would wait for two minutes.
    hurry() {
      await job_is "$job" 'PENDING|FAILED'
      until job_is "$job" 'RUNNING|COMPLETED|FAILED'; do
        sleep 1
        scontrol update JobId="$job" StartTime=now 2>/dev/null || true
      done
    }
  )sh" + story);
  }
};

class WideGuardedJob : public GuardedJob {};

TEST_F(GuardedJob, ABadSecondNodeFailsRunAndIsRequeuedAwayFromButAPythonErrorIsNot) {
  ASSERT_NO_FATAL_FAILURE(play_job(4, {"--fault", "kernel-wrong:gpu=0,node=n2"}, R"sh(
    # With --gpus-per-task, a plain step with one task on each node would miss the bad GPU.
    job=$(sbatch --parsable --output=run.log --nodelist=n1,n2 --ntasks=4 --ntasks-per-node=2 --gpus-per-task=1 \
      --wrap 'record() { "$@"; echo $? >run.status; }; record gpuvet run --level quick --only runtime.kernel --out run')
    finish run

    start moved "$guard --requeue --out moved -- srun sh -c 'echo \$SLURMD_NODENAME >>ran'; echo next line >>ran" \
      --gres=gpu:2 --exclude=n4
    await test -e moved.log.try1
    hurry
    finish moved

    start bug "$guard --requeue --out bug -- srun $PYTHON -c 1/0" --exclude=n2
    bug=$job
    start second "export CUDA_VISIBLE_DEVICES=1; $guard --out second -- true" --nodes=1 --nodelist=n2 --gres=gpu:2
    finish second
    start first "export CUDA_VISIBLE_DEVICES=0; $guard --out first -- true" --nodes=1 --nodelist=n2 --gres=gpu:2
    finish first
    job=$bug finish bug
  )sh"));
  EXPECT_THAT(recorded("run"), EndsWith(1, "hardware.compute"));
  EXPECT_EQ(verdicts_in(recorded("run")), "n1 pass, n2 fail");
  EXPECT_THAT(text_of("run.log"), HasSubstr("\nfailed: n2\n"));
  EXPECT_THAT(text_of("run/nodes/n2/junit.xml"), HasSubstr("hardware.compute"));

  EXPECT_THAT(split(trim(text_of("ran")), '\n'), testing::UnorderedElementsAre("n1", "n3", "next line"));
  EXPECT_THAT(text_of("moved.job"), ContainsRegex("JobState=COMPLETED.*Restarts=1.*ExcNodeList=n.2,4."));
  EXPECT_THAT(text_of("moved.log.try1"),
              ContainsRegex("hardware.compute.*not started.*requeueing job 2 without n2"));
  EXPECT_EQ(recorded("moved").report.at("owner"), "none");
  EXPECT_EQ(recorded("moved/earlier/1").report.at("owner"), "node");

  EXPECT_THAT(text_of("bug.job"), ContainsRegex("JobState=FAILED.*Restarts=0.*ExitCode=1:0"));
  EXPECT_THAT(text_of("bug.log"), HasSubstr("not requeued: it would fail in the same way"));
  EXPECT_EQ(recorded("bug").report.at("owner"), "job");

  // A script that uses one of its two GPUs has that one checked.
  EXPECT_THAT((Words{verdicts_in(recorded("second/before")), verdicts_in(recorded("first/before"))}),
              testing::UnorderedElementsAre("n2 pass", "n2 fail"));
  EXPECT_THAT(text_of("second.log") + text_of("first.log"), HasSubstr("hardware.compute"));
}

TEST_F(GuardedJob, SignalsAndTheTimeLimitReachTheCommandAsWithoutGuard) {
  write("note.py", R"py(
import os, signal, sys, time
def note(text):
    with open(sys.argv[1] + ".got", "a") as got:
        print(text, file=got)
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda got, frame: note(signal.Signals(got).name))
note("ready")
while not os.path.exists(sys.argv[1] + ".end"):
    time.sleep(0.05)
)py");
  ASSERT_NO_FATAL_FAILURE(play_job(1, {"--set", "KillWait=100"}, R"sh(
    has() { [[ -e $1.got ]] && (($(wc -l <"$1.got") >= $2)); }
    signal_job() {
      local name=$1 prefix=$2
      start $name "exec $prefix $PYTHON note.py $name" --nodes=1
      await has $name 1
      scancel --batch --signal=INT $job
      await has $name 2
      scancel --full --signal=INT $job
      await has $name 3
      scancel --full --signal=TERM $job
      await has $name 4
      # slurmctld looks at the limits only twice a minute, and then sends what scancel sends.
      scancel $job
      await has $name 5
      # Time for a signal too many to show.
      sleep 0.5
      touch $name.end
      finish $name
    }
    signal_job plain '' &
    signal_job guarded "$guard --requeue --"
    wait $!
  )sh"));
  EXPECT_EQ(text_of("plain.got"), "ready\nSIGINT\nSIGINT\nSIGTERM\nSIGTERM\n");
  EXPECT_EQ(text_of("guarded.got"), text_of("plain.got"));
  EXPECT_THAT(text_of("guarded.job"), ContainsRegex("JobState=CANCELLED.*Restarts=0"));
}

TEST_F(GuardedJob, ASlowNodeIsFoundByTheAllReduceAndTwoNodesAreOnlyCandidates) {
  ASSERT_NO_FATAL_FAILURE(play_job(3, {"--fault", "slow-network:factor=0.2,node=n2"}, R"sh(
    guard='gpuvet guard --only nccl.between_nodes --requeue'
    start three "$guard --out three -- touch ran" --nodes=3 --gres=gpu:2 --no-requeue
    finish three
    start two "$guard --out two -- touch ran" --exclude=n3 --gres=gpu:2
    finish two
    test ! -e ran
  )sh"));
  EXPECT_EQ(verdicts_in(recorded("three/before")), "n1 pass, n2 fail, n3 pass");
  EXPECT_THAT(text_of("three.log"),
              ContainsRegex("the node's .n2, performance.*not requeued: it has --no-requeue"));
  EXPECT_THAT(text_of("two.log"),
              ContainsRegex("fails on n.1-2., and too few.*not requeued: no single node"));
  EXPECT_THAT(text_of("two.job"), ContainsRegex("Restarts=0.*ExitCode=125:0"));
}

TEST_F(GuardedJob, OnlyTheCommandsOwnLeftoversAreEndedOnEveryNode) {
  write_script("leave", R"sh(
    setsid --fork simulated-training </dev/null >"$1-$SLURMD_NODENAME" 2>&1
    until grep -qs ^training "$1-$SLURMD_NODENAME"; do sleep 0.1; done)sh");
  ASSERT_NO_FATAL_FAILURE(play_job(2, {"--set", "ProctrackType=proctrack/linuxproc"}, R"sh(
    start left "./leave earlier; $guard --out left -- srun ./leave command; srun pgrep -cf ^simulated-training >counts"
    finish left
  )sh"));
  EXPECT_EQ(recorded("left").codes("warning").size() - recorded("left/before").codes("warning").size(), 2U)
      << text_of("left.log");
  EXPECT_THAT(text_of("left.log"),
              ContainsRegex("on n1, the command left simulated.*on n2, the command left simulated"));
  // The earlier launcher and its rank are still on n1.
  EXPECT_THAT(split(trim(text_of("counts")), '\n'), testing::UnorderedElementsAre("2", "0"));
}

TEST_F(WideGuardedJob, TheRealTimeLimitAndItsWarningStopTheTemplateCleanly) {
  environment["IMAGE"] = own_image();
  for (const char* part : {"simulated-training", "libnccl.so.2"})
    fs::copy_file(build_folder / "lib/gpuvet/simulator" / part,
                  fs::path{environment["IMAGE"]} / "usr/bin" / part);
  ASSERT_NO_FATAL_FAILURE(play_job(2, {}, R"sh(
    gpuvet sbatch guarded --account '' --partition gpu --gpus 2 --image "$IMAGE" -- /usr/bin/simulated-training >template
    job=$(sbatch --parsable --output=template.log template)
    await grep -qs ^training template.log || await grep -qs ^training template.log
    template=$job
    start limit "exec $guard --requeue -- sh -c 'trap \"echo got SIGTERM; exit 1\" TERM; echo ready; while :; do sleep 1; done'" --nodes=1
    await grep -qs ^ready limit.log
    scontrol update JobId=$template EndTime=now+100
    scontrol update JobId=$job EndTime=now+1
    finish limit
    job=$template finish template
  )sh"));
  EXPECT_THAT(text_of("template.log"), ContainsRegex("n1: [^\n]*exec --nvccli.*training.*cleaned up"));
  EXPECT_THAT(text_of("template.log"), Not(HasSubstr("after the command")));
  EXPECT_THAT(text_of("template.job"), ContainsRegex("JobState=(FAILED|COMPLETED).*Restarts=0"));
  EXPECT_THAT(text_of("limit.log"), HasSubstr("got SIGTERM"));
  EXPECT_THAT(text_of("limit.job"), ContainsRegex("JobState=TIMEOUT.*Restarts=0"));
}

TEST_F(WideGuardedJob, JobsOfOtherShapesAreCheckedWhole) {
  ASSERT_NO_FATAL_FAILURE(play_job(3, {"--fault", "kernel-wrong:gpu=all,node=n2"}, R"sh(
    run='gpuvet run --level quick --only runtime.kernel'
    sbatch --wait --output=uneven.log --nodes=3 --gpus=4 --wrap "$run --out uneven" || true
    printf '%s\n' '#!/bin/sh' '#SBATCH -w n1' '#SBATCH hetjob' '#SBATCH -w n2 --gres=gpu:1' '#SBATCH hetjob' \
      '#SBATCH -w n3 --gres=gpu:1' "$run --out parts" | sbatch --output=parts.log
    await test -e parts/nodes/n3
    await queue_is_empty
    job=$(printf '%s\n' '#!/bin/sh' '#SBATCH -w n1' '#SBATCH hetjob' '#SBATCH --gres=gpu:1 --exclude=n1' "$guard --requeue -- true" |
      sbatch --parsable --output=moved.log)
    await test -e moved.log.try1
    has_moved() { scontrol show job $job+1 | grep -q 'ExcNodeList=n.1-2'; }
    await has_moved
    scancel $job
    await queue_is_empty
    record shell salloc --nodelist=n1,n2 --gres=gpu:1 $guard --out shell -- true
    # Each node has a /var/lib of its own.
    start unshared "gpuvet guard --only nccl.between_nodes --out /var/lib/out -- true" --nodelist=n1,n3 --gres=gpu:2
    finish unshared
    # The number of the last task is also that of the array, whose first task must go on.
    start array "[[ \$SLURM_ARRAY_TASK_ID == 1 ]] && exec sleep 300; $guard --requeue -- true" --nodes=1 --gres=gpu:2 --array=1-2 --exclude=n3
    has_excluded() { scontrol show job ${job}_2 | grep -q 'ExcNodeList=n.2-3'; }
    await has_excluded
    job_is ${job}_1 RUNNING
    scancel $job
  )sh"));
  EXPECT_EQ(verdicts_in(recorded("uneven")), "n1 pass, n2 fail, n3 pass") << text_of("uneven.log");
  EXPECT_EQ(verdicts_in(recorded("parts")), "n1 skip, n2 fail, n3 pass") << text_of("parts.log");
  EXPECT_THAT(recorded("shell"), EndsWith(125, "hardware.compute"));
  EXPECT_THAT(text_of("unshared.log"), ContainsRegex("does not see.*starting the command"));
}

TEST_F(WideGuardedJob, WithRealNcclAHungCommandIsStoppedAndOtherStepsAreNot) {
  const ScratchFolder shared{"nccl", "/tmp"};
  environment["SOURCE"] = source_folder;
  environment["NCCL_VARIABLES"] =
      fmt::format("GPUVET_TEST_BOTH_NCCLS={} GPUVET_TEST_SHARED={}",
                  shell_line({build_folder / "tests/libgpuvet_both_nccls.so"}), shell_line({shared.path()}));
  ASSERT_NO_FATAL_FAILURE(play_job(2, {}, R"sh(
    mkdir goals; echo 2 >goals/goal; echo 1 >goals/goal-2
    start hung "srun --overlap sleep 600 &
      $guard --stop-hang 4 --requeue --out hung -- env $NCCL_VARIABLES NCCL_SOCKET_IFNAME=lo NCCL_IB_DISABLE=1 \
        GPUVET_TEST_REAL_NCCL=$SOURCE/.toolchain/lib/libnccl.so.2 srun --overlap nice -n 19 unshare --mount \
        $SOURCE/tests/real_nccl/with-real-nccl.sh $PYTHON $SOURCE/tests/real_nccl/troubled_job.py $PWD/goals
      echo \$? >hung.status; squeue --noheader --steps --format=%j >steps" --gres=gpu:2
    await test -e goals/done-0
    finish hung
  )sh"));
  EXPECT_THAT(recorded("hung"), EndsWith(130, "nccl.rank-behind")) << text_of("hung.log");
  EXPECT_THAT(text_of("hung.log"),
              testing::AllOf(HasSubstr("sending SIGINT"), Not(HasSubstr("sending SIGTERM")),
                             HasSubstr("not requeued")));
  EXPECT_THAT(text_of("steps"), HasSubstr("sleep"));
}

}  // namespace
}  // namespace gpuvet::test
