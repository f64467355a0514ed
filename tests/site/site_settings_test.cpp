// Slurm settings that sites use and that change its answers, on real Slurm 24.11.
#include "tests/support/cluster.hpp"

namespace gpuvet::test {
namespace {

using testing::ContainsRegex;

class SiteSettings : public ClusterTest {
 protected:
  SiteSettings() {
    slurm_version = "24.11";
    // Another user must be able to work here, and to run the program.
    fs::permissions(folder(), fs::perms::all | fs::perms::sticky_bit);
    write_script("task", R"(trap 'sleep "${1:-0}"; echo interrupted; exit 0' INT
        echo started; while :; do sleep 0.1; done)");
    fs::permissions(folder() / "task", fs::perms::all);
  }
};

// A step manager that got the signal too would wait only 5 s for the steps.
TEST_F(SiteSettings, CancelReachesTheStepsOfAStepManager) {
  ASSERT_NO_FATAL_FAILURE(play(
      small_nodes(1) + Words{"--set", "SlurmctldParameters=enable_stepmgr", "--set", "PrologFlags=contain"},
      R"sh(
    job=$(sbatch --parsable --array=1-2 --output=%a.log --wrap 'srun ./task 6')
    await grep -qs started 1.log && await grep -qs started 2.log
    record cancel gpuvet cancel "$job"
  )sh"));
  EXPECT_EQ(recorded("cancel").status, 0);
  for (const std::string task : {"1_1", "1_2"})
    EXPECT_THAT(recorded("cancel").out, ContainsRegex("sending SIGINT to [^\n]* of job " + task +
                                                      " on n1.*job " + task + " is CANCELLED"));
  for (const char* escalation : {"--full", "still running"})
    EXPECT_THAT(recorded("cancel").out, Not(HasSubstr(escalation)));
  for (const char* log : {"1.log", "2.log"}) EXPECT_THAT(text_of(log), HasSubstr("interrupted"));
}

TEST_F(SiteSettings, PrivateNodesDoNotKeepAUserFromCancelling) {
  ASSERT_NO_FATAL_FAILURE(play(small_nodes(1) + Words{"--set", "PrivateData=nodes"}, R"sh(
    as_user() { setpriv --reuid nobody --regid nogroup --clear-groups "$@"; }
    mkdir build && mount --bind "$GPUVET_BUILD" build
    job=$(as_user sbatch --parsable --output=job.log --wrap 'exec ./task')
    await grep -qs started job.log
    record cancel as_user build/bin/gpuvet cancel "$job"
    record accept as_user build/bin/gpuvet accept --nodes n1 --out accept
  )sh"));
  EXPECT_THAT(text_of("job.log"), HasSubstr("interrupted"));
  EXPECT_EQ(recorded("cancel").status, 3);
  EXPECT_THAT(recorded("cancel").out, HasSubstr("the state of n1 is unknown"));
  EXPECT_EQ(recorded("accept").status, 2);
  EXPECT_THAT(recorded("accept").err, HasSubstr("PrivateData=nodes"));
}

TEST_F(SiteSettings, AcceptWaitsForRoomUnderAnAccountsSubmitLimit) {
  ASSERT_NO_FATAL_FAILURE(play(small_nodes(2) + Words{"--accounting"}, R"sh(
    accept() { gpuvet accept --partition gpu --only driver --submit "$@"; }
    sacctmgr --immediate add account lab GrpSubmitJobs=1
    sacctmgr --immediate add user root Account=lab
    await sbatch --hold --account=lab --job-name=other --wrap true
    record foreign accept --account unknown --out foreign
    record full accept --account lab --deadline 1 --out full
    record room accept --account lab --out room &
    await grep -qs 'waiting up to' room.err
    scancel --name=other
    wait
    record refused gpuvet sbatch sanity --partition gpu --account unknown --submit
    mkdir work && cd work
    job=$(sbatch --parsable --account=lab --wrap 'echo "CUDA out of memory."; exit 1')
    cd .. && await sh -c "sacct --jobs=$job | grep -q FAILED"
    # Slurm takes minutes to forget a job.
    printf '%s\n' '#!/bin/sh' 'echo "slurm_load_jobs error: Invalid job id specified" >&2; exit 1' >scontrol
    chmod +x scontrol
    PATH=$PWD:$PATH record forgotten gpuvet explain "$job"
  )sh"));
  EXPECT_THAT(recorded("refused").err, HasSubstr("name an account with --account"));
  EXPECT_THAT(recorded("forgotten").out, HasSubstr("error runtime.out-of-memory"));
  EXPECT_THAT(recorded("foreign"), EndsWith(3, "scheduler.request-rejected"));
  EXPECT_THAT(recorded("foreign").err, Not(HasSubstr("waiting up to")));
  EXPECT_EQ(verdicts_in(recorded("full")), "n1 inconclusive, n2 inconclusive");
  EXPECT_THAT(node_in(recorded("full"), "n2").value("reason", ""), HasSubstr("AssocGrpSubmitJobsLimit"));
  EXPECT_EQ(verdicts_in(recorded("room")), "n1 pass, n2 pass");
}

// No release that runs here has the queue that gives this answer.
TEST_F(SiteSettings, ARequestThatTheControllerDroppedIsSentAgain) {
  write_script("bin/squeue", R"(mkdir refused 2>/dev/null || exec /usr/bin/squeue "$@"
      echo 'slurm_load_jobs error: Rate limit exceeded, please retry later' >&2; exit 1)");
  ASSERT_NO_FATAL_FAILURE(play(small_nodes(1), R"sh(
    job=$(sbatch --parsable --hold --wrap true)
    PATH=$PWD/bin:$PATH record cancel gpuvet cancel "$job"
    test -d refused
    job_is "$job" CANCELLED
  )sh"));
  EXPECT_EQ(recorded("cancel").status, 0);
}

}  // namespace
}  // namespace gpuvet::test
