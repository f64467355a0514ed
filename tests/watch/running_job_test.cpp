// `explain JOBID` on real Slurm, while the job runs.
#include "tests/support/cluster.hpp"

namespace gpuvet::test {
namespace {

class RunningJob : public ClusterTest {
 protected:
  [[nodiscard]] Outcome explained_as(const std::string& name) const {
    auto outcome = recorded(name);
    outcome.report = json::parse(outcome.out, nullptr, false);
    return outcome;
  }

  /// "nccl.rank-behind n2 gpu0 rank 2" for each finding.
  [[nodiscard]] Words named_in(const std::string& name) const {
    const auto outcome = explained_as(name);
    if (!outcome.report.is_object()) return {outcome.out + outcome.err};
    return mapped(outcome.report.at("findings"), [](const json& found) {
      const auto& subject = found.at("subject");
      return fmt::format("{} {} {}{}", found.value("code", ""), subject.value("node", ""),
                         subject.value("label", ""),
                         subject.contains("rank") ? " rank " + subject.at("rank").dump() : "");
    });
  }

  /// Two jobs of four ranks share two nodes and one port. `new` has NCCL 2.32, and `old` has 2.27.
  void play_with_real_nccl(const std::string& story) {
    const ScratchFolder shared{"nccl", "/tmp"};
    environment.insert({{"GPUVET_TEST_BOTH_NCCLS", build_folder / "tests/libgpuvet_both_nccls.so"},
                        {"GPUVET_TEST_SHARED", shared.path()},
                        {"SOURCE", source_folder},
                        {"PYTHON", GPUVET_PYTHON}});
    const auto node = tiny("dgx-h100", 4, {{"network", "none"}});
    play({node, node}, R"sh(
      has_reached() { [[ $(cat "$1"/done-{0,1,2,3} 2>/dev/null) == "$2" ]]; }
      # The second job's ranks have PIDs of their own, as in a container.
      start() {
        mkdir "$1"; echo 1 >"$1/goal"
        GPUVET_TEST_REAL_NCCL=$SOURCE/.toolchain/$2/libnccl.so.2 NCCL_SOCKET_IFNAME=lo \
          sbatch --parsable -N2 --gres=gpu:2 --output="$1.log" --wrap \
          "$4 srun nice -n 19 unshare --mount $3 $SOURCE/tests/real_nccl/with-real-nccl.sh $PYTHON $SOURCE/tests/real_nccl/troubled_job.py $PWD/$1" >"$1/job"
        await has_reached "$1" 1111
      }
      both() { "$@" new & local first=$!; "$@" old; wait $first; }
      look() { record "$1-$2" gpuvet explain --json "$(cat "$2/job")"; }
      start new lib ''
      start old older-nccl/nvidia/nccl/lib '--pid --fork --mount-proc'
      )sh" + story + "\nscancel --quiet --user=root");
  }
};

TEST_F(RunningJob, TheOwnerSeesAHotGpuAndAStragglerAndTheJobGoesOn) {
  const auto node = tiny("dgx-a100", 2);
  play({"--fault", "throttle:gpu=1,node=n1", "--fault", "clock-locked:gpu=all,factor=0.3,node=n2", node, node,
        node},
       R"sh(
      # The job's owner must be able to reach the program.
      chmod 777 .
      mkdir tree; mount --bind "$GPUVET_BUILD" tree
      for node in n1 n2 n3; do on-node $node mount --bind "$GPUVET_BUILD" "$PWD/tree"; done
      as() { setpriv --reuid="$1" --regid="$1" --clear-groups "${@:2}"; }
      # One task on each node of this job would get one GPU. It has 2 on n1, and 1 on each other node.
      job=$(as 65534 sbatch --parsable -N3 --gpus=4 --wrap 'sleep 3600')
      await job_is "$job" RUNNING
      train() {
        as 65534 srun --jobid="$job" --overlap -N1 -w "$@" tree/lib/gpuvet/simulator/simulated-training 2>"$1.log" &
        await grep -q '^training' "$1.log"
      }
      train n1 --gpus=2
      train n2 --gres=gpu:1
      record look as 65534 tree/bin/gpuvet explain --json "$job"
      record stranger as 1 tree/bin/gpuvet explain "$job"
      has_only_its_own_steps() { squeue --noheader --steps --format=%j >steps && ! grep -q gpuvet steps; }
      await has_only_its_own_steps
      job_is "$job" RUNNING
      scancel "$job")sh");
  const auto look = explained_as("look");
  EXPECT_EQ(named_in("look"), (Words{"hardware.throttled n1 gpu1", "performance.straggler n2 gpu1",
                                     "performance.straggler n3 gpu1"}))
      << look.out;
  EXPECT_THAT(look, EndsWith(1, "hardware.throttled"));
  EXPECT_EQ(look.report.at("owner"), "node");
  EXPECT_THAT(look.checks("watch.ranks").at(0).at("reason"), HasSubstr("cannot be told without NCCL's RAS"));
  write("out/report.json", look.out);
  expect_valid_json_report();
  EXPECT_EQ(recorded("stranger").status, 3);
  EXPECT_THAT(recorded("stranger").out, HasSubstr("n[1-3] could not be seen: srun: error"));
  EXPECT_THAT(text_of("steps"), testing::AllOf(HasSubstr("simulated-training"), Not(HasSubstr("gpuvet"))));
}

TEST_F(RunningJob, WithRealNcclARankThatSkipsAndOneThatIsStoppedAreNamed) {
  play_with_real_nccl(R"sh(
      # Rank 2 of each job stays behind. In the newer one, rank 1 is stopped as well.
      for job in new old; do echo 1 >$job/goal-2; echo 2 >$job/goal; done
      for job in new old; do await has_reached $job 2212; done
      on-node n1 kill -STOP "$(cat new/pid-1)"
      # On a busy machine, a sound rank can miss NCCL's own limit for an answer.
      declare -A ranks_to_name=([new]=2 [old]=1)
      named() { $PYTHON -c 'import json, sys; print(len(json.load(sys.stdin)["findings"]))' <"hung-$1.out"; }
      look_well() { for _ in 1 2 3; do look hung "$1"; [[ $(named "$1") != "${ranks_to_name[$1]}" ]] || break; done; }
      both look_well)sh");
  EXPECT_EQ(named_in("hung-new"),
            (Words{"nccl.rank-unresponsive n1 gpu2 rank 1", "nccl.rank-behind n2 gpu3 rank 2"}));
  EXPECT_THAT(explained_as("hung-new").first_finding().at("message"),
              HasSubstr("(PID " + text_of("new/pid-1") + ") on n1 with gpu2, is stopped"));
  EXPECT_EQ(named_in("hung-old"), Words{"nccl.rank-behind n2 gpu1 rank 2"});
  EXPECT_THAT(explained_as("hung-old").first_finding().at("message"),
              HasSubstr(text_of("old/pid-2") + " in its container) on n2 with gpu1, is "));
  // CUDA's own word on each rank's GPU.
  EXPECT_EQ(explained_as("hung-new").first_finding().at("subject").at("pci"), text_of("new/pci-1"));
  EXPECT_EQ(explained_as("hung-old").first_finding().at("subject").at("pci"), text_of("old/pci-2"));
  EXPECT_EQ(explained_as("hung-old").report.at("owner"), "job");
}

using WideRunningJob = RunningJob;

TEST_F(WideRunningJob, WithRealNcclASlowRankIsNotNamed) {
  play_with_real_nccl(R"sh(
      # Rank 2 is always one behind, and takes two seconds for each step.
      step() { for job in new old; do echo $1 >$job/goal-2; echo $(($1 + 1)) >$job/goal; done; }
      (for count in {1..200}; do [[ ! -e enough ]] || break; step "$count"; sleep 2; done) &
      stepper=$!
      both look slow
      touch enough; wait $stepper)sh");
  for (const auto* name : {"slow-new", "slow-old"}) EXPECT_THAT(explained_as(name), Passes()) << name;
}

TEST_F(WideRunningJob, WithRealNcclAPauseNamesNoRankAndEachStoppedRankIsNamed) {
  play_with_real_nccl(R"sh(
      both look paused
      on-node n2 kill -STOP "$(cat new/pid-3)"
      on-node n1 sh -c 'kill -STOP $(grep -l "^NSpid:.*	$0$" /proc/[0-9]*/status | cut -d/ -f3 | grep -vx "$0")' "$(cat old/pid-0)"
      echo 2 | tee new/goal >old/goal
      both look stopped)sh");
  for (const auto* name : {"paused-new", "paused-old"}) {
    EXPECT_EQ(named_in(name), Words{});
    EXPECT_THAT(explained_as(name).report.at("reason"), HasSubstr("no rank is behind"));
  }
  EXPECT_EQ(named_in("stopped-new"), Words{"nccl.rank-unresponsive n2 gpu2 rank 3"});
  EXPECT_EQ(named_in("stopped-old"), Words{"nccl.rank-unresponsive n1 gpu1 rank 0"});
}

TEST_F(WideRunningJob, WithRealNcclGuardStopsAJobThatHangs) {
  play_with_real_nccl(R"sh(
      scancel "$(cat new/job)"
      start guarded lib '' 'gpuvet guard --only runtime.kernel --stop-hang 8 --'
      echo 1 >guarded/goal-2; echo 2 >guarded/goal
      await job_is "$(cat guarded/job)" FAILED)sh");
  EXPECT_THAT(text_of("guarded.log"),
              testing::AllOf(HasSubstr("error nccl.rank-behind on n2: rank 2 has launched"),
                             HasSubstr("so it is stopped")));
}

}  // namespace
}  // namespace gpuvet::test
