// Cancelled jobs, the hooks and `gpuvet holders`, on real Slurm.
#include "harness/base/text.hpp"
#include "tests/support/cluster.hpp"

namespace gpuvet::test {
namespace {

using testing::ContainsRegex;

class Cancellation : public ClusterTest {
 protected:
  /// With `start NAME LAUNCHER [OPTION]`, which starts a containerised NCCL job and sets $job.
  void play_with_training(const Words& cluster, const std::string& story) {
    play(cluster, R"sh(
      start() {
        printf '%s\n' '#!/bin/bash' "$2 apptainer exec --userns --nv --bind '$GPUVET_BUILD/lib/gpuvet/simulator:/opt' \
          --bind \"\$GPUVET_SIMULATED_NODE\" '$GPUVET_BUILD/share/gpuvet/minimal-image' /opt/simulated-training $3" 'exit' >"$1.sh"
        job=$(sbatch --parsable --gres=gpu:2 --output="$1.log" "$1.sh")
        await grep -qs "training on 2 ranks" "$1.log"
      }
    )sh" + story);
  }
};

TEST_F(Cancellation, APlainScancelDrainsTheNodeAndGpuvetCancelDoesNot) {
  ASSERT_NO_FATAL_FAILURE(play_with_training(small_nodes(1), R"sh(
    start plain '' --stubborn-child
    record running on-node n1 gpuvet holders
    record healthy on-node n1 gpuvet hook health
    scancel "$job"
    await node_is n1 drained
    record reason node_states
    next=$(sbatch --parsable --gres=gpu:1 --wrap true)
    await sh -c "squeue --jobs=$next | grep -Eq 'PD.*(ReqNodeNotAvail|DRAINED)'"

    record dirty on-node n1 gpuvet holders
    record child on-node n1 sh -c 'grep -l data-loader /proc/*/comm | cut -d/ -f3'
    on-node n1 sh -c "$(tail -n 1 dirty.out)"
    await on-node n1 gpuvet holders >clean
    sh -c "$(tail -n 1 clean)"
    await job_is "$next" COMPLETED

    start gentle '' --stubborn-child
    record cancel gpuvet cancel "$job" --grace 200
    record after node_states
    cp "$GPUVET_CLUSTER/hooks.log" .
  )sh"));

  EXPECT_EQ(recorded("running").status, 0);
  EXPECT_THAT(recorded("running").out, HasSubstr("user root, job 1\n"));
  EXPECT_EQ(recorded("healthy").status, 0);
  EXPECT_EQ(recorded("healthy").err, "");
  EXPECT_EQ(recorded("reason").out, "n1 drained Epilog error\n");
  EXPECT_THAT(text_of("hooks.log"),
              ContainsRegex("^job 1: gpuvet: teardown.leftover-process: data-loader[^\n]*\n$"));

  const auto dirty = recorded("dirty");
  const auto pid = recorded("child").out;
  EXPECT_EQ(dirty.status, 1);
  EXPECT_THAT(dirty.out,
              ContainsRegex("data-loader .PID [0-9]+.: user root, job 1 .ended., not in NVML's list"));
  EXPECT_THAT(dirty.out, testing::EndsWith("kill -KILL " + pid));
  EXPECT_THAT(text_of("clean"), testing::EndsWith("scontrol update NodeName=n1 State=RESUME\n"));

  EXPECT_EQ(recorded("cancel").status, 0);
  EXPECT_THAT(recorded("cancel").out,
              ContainsRegex("sending SIGINT to [^\n]*simulated-train.*not drained: n1"));
  EXPECT_THAT(text_of("gentle.log"), HasSubstr("cleaned up"));
  EXPECT_THAT(recorded("after").out, testing::EndsWith(" none\n"));
}

TEST_F(Cancellation, TheProgramCleansUpAndNothingTakesTheJobForASuccess) {
  ASSERT_NO_FATAL_FAILURE(play({"cpu-only", "cpu-only", "--set", "KillWait=100", "--set", "Prolog=/bin/true",
                                "--set", "Epilog=/bin/true"},
                               ". " + shell_line({source_folder / "tests/jobs/cancel_story.sh"})));
  const std::vector<std::pair<std::string, std::string>> results{
      {"srun", "CANCELLED cleaned"},
      {"direct", "CANCELLED cleaned"},
      {"dash", "CANCELLED cleaned"},
      {"deaf-shell", "CANCELLED cleaned"},
      {"subshell", "CANCELLED cleaned"},
      {"tee", "CANCELLED cleaned"},
      {"called", "CANCELLED cleaned exit-trap"},
      {"task-script", "CANCELLED cleaned exit-trap"},
      {"wrapped", "CANCELLED cleaned exit-trap"},
      {"exec-script", "CANCELLED cleaned exit-trap"},
      {"trapping", "CANCELLED cleaned"},
      {"driver", "FAILED cleaned"},
      {"stranger", "CANCELLED cleaned"},
      {"timeout", "CANCELLED cleaned"},
      {"timeout-script", "CANCELLED cleaned exit-trap"},
      {"long-trap", "CANCELLED cleaned"},
      {"held", "COMPLETED cleaned next-held"},
      {"background", "CANCELLED cleaned"},
      {"term-trap", "CANCELLED cleaned exit-trap"},
      {"two-parts", "CANCELLED cleaned"},
      {"exits-0", "CANCELLED"},
      {"exec", "COMPLETED cleaned next-held"},
      {"own-trap", "FAILED cleaned"},
      {"requeues", "CANCELLED"},
      {"unseen", "CANCELLED cleaned"},
      {"unseen-step", "CANCELLED cleaned"},
      {"KILL", "CANCELLED cleaned"}};
  for (const auto& [name, result] : results) {
    const auto cancel = recorded(name);
    EXPECT_EQ(trim(text_of(name + ".result")), result) << name << '\n'
                                                       << cancel.out << text_of(name + ".log");
    EXPECT_EQ(cancel.status, 0) << name << '\n' << cancel.out << cancel.err;
    EXPECT_THAT(cancel.out, Not(HasSubstr("still running"))) << name;
    EXPECT_EQ(contains(cancel.out, "cannot be seen"), name == "unseen") << cancel.out;
  }
  EXPECT_THAT(recorded("exec").out,
              ContainsRegex("itself the program.*held job.*sending SIGINT.*still held"));
  for (const std::string name : {"srun", "direct", "tee", "task-script", "two-parts", "stranger", "timeout",
                                 "timeout-script", "unseen-step", "KILL"})
    EXPECT_EQ(text_of(name + ".signalled"), "INT\n") << name;
  EXPECT_THAT(recorded("held").out, HasSubstr("job " + std::string{trim(text_of("held.next"))} +
                                              " waits for its success, was held before"));
  EXPECT_THAT(recorded("direct").out, HasSubstr("this is SIGVTALRM"));
  EXPECT_EQ(text_of("long-trap.trap"), "began\nended\n");
  EXPECT_EQ(text_of("tee.copy"), "saved\n");
  EXPECT_THAT(recorded("subshell").out, Not(HasSubstr("TERM")));
  EXPECT_EQ(recorded("TERM").status, 143);
  EXPECT_THAT(recorded("TERM").out, ContainsRegex("sending SIGTERM to [^\n]*program.*this cancels the job"));
  EXPECT_EQ(text_of("TERM.result"), "CANCELLED\n");
  EXPECT_EQ(recorded("impatient").status, 143);
  EXPECT_THAT(recorded("impatient").out, ContainsRegex("--full --signal=TERM.*this cancels the job"));
  EXPECT_EQ(text_of("impatient.result"), "CANCELLED cleaned\n");
}

TEST_F(Cancellation, EachLayoutGetsItsOwnRouteAndADeafJobIsEscalated) {
  ASSERT_NO_FATAL_FAILURE(play_with_training(small_nodes(1), R"sh(
    start step srun --stubborn-child
    array=$(sbatch --parsable --array=1-3 --gres=gpu:1 --wrap 'sleep 600')
    record pending gpuvet cancel "$array"
    record step gpuvet cancel "$job" --grace 200
    start exec exec
    record exec gpuvet cancel "$job" --grace 200
    record again gpuvet cancel "$job" --grace 200
    record unknown gpuvet cancel 999
    bystander=$(sbatch --parsable --wrap 'sleep 600')
    forger=$(sbatch --parsable --job-name=$'x\n'"$bystander|RUNNING|None|n1|x" --wrap 'sleep 600')
    await job_is "$bystander" RUNNING && await job_is "$forger" RUNNING
    record forger gpuvet cancel "$forger"
    job_is "$bystander" RUNNING
    forger=$(NAME=$'x\n'"StepId=$bystander.0 " sbatch --parsable --wrap 'srun --job-name="$NAME" sleep 600')
    await sh -c "scontrol show step $forger | grep -q '^StepId=$bystander.0'"
    mkdir refusing && ln -s /bin/false refusing/srun
    record step_forger env PATH="$PWD/refusing:$PATH" gpuvet cancel "$forger"
    echo "$bystander.0" >forged
    scancel "$bystander"
    slow=$(sbatch --parsable --wrap "perl -e '\$SIG{INT} = sub {}; mkdir q(slow); sleep 1 while 1'")
    await test -e slow
    record too_slow gpuvet cancel "$slow" --grace 1
    await queue_is_empty
    start deaf '' '--ignore-sigint --stubborn-child'
    record deaf gpuvet cancel "$job" --grace 1
    record queue squeue --noheader
  )sh"));

  EXPECT_THAT(recorded("pending").out, HasSubstr("scancel --state=PENDING"));
  EXPECT_THAT(recorded("step").out, ContainsRegex("sending SIGINT to [^\n]* of job 1 on n1"));
  for (const std::string name : {"pending", "step", "exec", "again", "forger"})
    EXPECT_EQ(recorded(name).status, 0) << name;
  for (const char* log : {"step.log", "exec.log"}) EXPECT_THAT(text_of(log), HasSubstr("cleaned up"));
  EXPECT_THAT(recorded("step_forger").out,
              testing::AllOf(HasSubstr("srun steps"), Not(HasSubstr(" " + trim(text_of("forged")) + "`"))));
  EXPECT_THAT(recorded("again").out, Not(HasSubstr("sent")));
  EXPECT_THAT(recorded("again").out, testing::AllOf(HasSubstr("already ended"), Not(HasSubstr(" after "))));
  EXPECT_EQ(recorded("unknown").status, 2);
  EXPECT_THAT(recorded("too_slow").out,
              ContainsRegex("still running 1 s after SIGINT.*sending SIGTERM to perl"));
  EXPECT_EQ(recorded("deaf").status, 1);
  EXPECT_THAT(recorded("deaf").out, ContainsRegex("sending SIGTERM.*n1 is now IDLE.DRAIN .Epilog error."));
  EXPECT_EQ(recorded("queue").out, "");
}

// gpu4 has the first device file, and so is the first that Slurm hands out.
TEST_F(Cancellation, ThePrologMindsOnlyItsJobsGpusAndTheHealthScriptKeepsAReason) {
  ASSERT_NO_FATAL_FAILURE(
      play({"dgx-a100", "dgx-a100", small_dgx(), small_dgx(), "--fault", "leftover-process:gpu=5,node=n1",
            "--fault", "off-bus:gpu=2,node=n2", "--fault", "driver-mismatch:node=n3"},
           R"sh(
    srun --nodelist=n1 --gres=gpu:1 true
    await queue_is_empty
    record spared node_states
    refused=$(sbatch --parsable --nodelist=n1 --gres=gpu:2 --wrap true)
    await node_is n1 drained
    await job_is "$refused" PENDING
    record priority squeue --noheader --jobs="$refused" --format=%Q

    scontrol update NodeName=n3 State=DRAIN Reason=mine
    sed "s|^gpuvet=.*|gpuvet=$(command -v gpuvet)|; s|hook health|& --timeout 0.1|" "$GPUVET_BUILD/share/gpuvet/sbatch/hooks/health" >health
    # The empty file stands for a node on which Slurm's commands find no configuration.
    touch empty.conf
    record lost on-node n2 env SLURM_CONF="$PWD/empty.conf" sh health
    sed -i "s|^slurm_conf=|&$SLURM_CONF|" health
    for node in n2 n3 n4; do on-node "$node" env -u SLURM_CONF sh health || [[ $node != n4 ]]; done
    sed 's|^gpuvet=.*|gpuvet=/no/such/gpuvet|' health >missing
    record missing sh missing
    record states node_states
  )sh"));
  EXPECT_THAT(recorded("spared").out, ContainsRegex("n1 [^ ]+ none"));
  EXPECT_THAT(recorded("priority").out, ContainsRegex("^[1-9]")) << "a job that is held has the priority 0";
  EXPECT_EQ(recorded("lost").status, 1);
  EXPECT_THAT(recorded("lost").err, ContainsRegex("NOT drained.*hardware.fallen-off-bus"));
  EXPECT_EQ(recorded("missing").status, 1);
  EXPECT_THAT(recorded("missing").err, HasSubstr("the node was not checked"));
  EXPECT_THAT(
      recorded("states").out,
      ContainsRegex("n1 drained Prolog error.n2 drained gpuvet: SIMULATED hardware.fallen-off-bus: gpu2[^\n]*"
                    ".n3 drained mine.n4 [^ ]+ none"));
}

}  // namespace
}  // namespace gpuvet::test
