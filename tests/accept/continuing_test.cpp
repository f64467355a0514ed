// Whole runs of `accept` that are stopped, killed and continued, against stand-ins for Slurm's commands.
#include "harness/base/process/tree.hpp"
#include "tests/support/program.hpp"

namespace gpuvet::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::StartsWith;

class Continuing : public ProgramTest {
 protected:
  /// `accept` prints the command's status and each node's verdict. `start` runs it in the background, and
  /// `stop` sends it a signal. The site's check "bad" fails while the file `bad` exists. The check "slow"
  /// makes the file `began` and hangs, while the file `slow` exists.
  Words story(const std::string& script) {
    environment["JQ"] = GPUVET_JQ;
    environment["NODE"] = tiny("single-h100", 1);
    Child child{command_for({"bash", "-c", R"sh(
      cd "$1"; . "$2/stub_slurm.sh"; . "$2/stub_jobs.sh"; PATH=${0%/*}:$PATH; umask 022
      site_check() { printf '[[check]]\nname = "%s"\ncommand = ["sh", "-c", "cd %s; %s"]\ntimeout = 200\n' "$1" "$PWD" "$2"; }
      { site_check bad '! test -e bad'; site_check slow 'test -e slow || exit 0; touch began; exec sleep 200'; } >site.toml
      nodes=n1 checks='--only site --site site.toml' patrol='--idle --older-than 7'
      own=fleet/nodes/n1/report.json
      start() { gpuvet accept --nodes $nodes --simulate "$NODE" --level quick $checks --out fleet --submit "$@" >last 2>&1 & }
      finish() { wait $!; echo $? $("$JQ" -r '.nodes[].verdict' fleet/report.json); cat last >>said; }
      accept() { start "$@"; finish; }
      stop() { kill -"$1" $!; finish; }
      await() { until "$@" >/dev/null 2>&1 || ((SECONDS > 200)); do sleep 0.02; done; }
      verdict() { "$JQ" -r .verdict "$@"; }
      trap 'scancel $(ls jobs)' EXIT
      )sh" + script,
                             program, folder(), source_folder / "tests/support"})};
    // A job's last process may outlive the story by a moment.
    poll_until(
        deadline_in(command_seconds), [] { return !has(descendants_of(getpid()), false, &Process::is_dead); },
        std::chrono::milliseconds{50});
    return mapped(split(trim(finish(child).out), '\n'), trim);
  }
  [[nodiscard]] std::string said() const { return read_file(folder() / "said").value_or(""); }
};

TEST_F(Continuing, APassByAnotherProfileIsNotKept) {
  EXPECT_THAT(story(R"sh(
    profile() { echo '{"schema": 1, "profiles": [{"models": ["NVIDIA H100 80GB HBM3"], "figures": [
      {"name": "device_copy", "expected": '$1', "min": 100, "unit": "GB/s"}]}]}' >profile.json; }
    profile 200; accept --profile profile.json; accept --profile profile.json; job_states
    profile 300; accept --profile profile.json; job_states)sh"),
              ElementsAre("0 pass", "0 pass", "COMPLETED", "0 pass", "COMPLETED COMPLETED"))
      << said();
}

// A run has judged the GPU's rows before it starts the site's commands.
TEST_F(Continuing, AFaultThatAStoppedJobHadFoundIsKept) {
  EXPECT_THAT(story(R"sh(
    checks+=' --only health.rows --fault row-remap-failed:gpu=0'
    touch slow; start; await test -e began; stop TERM; verdict $own
    rm slow; accept; job_states)sh"),
              ElementsAre("143 inconclusive", "fail", "1 fail", "CANCELLED"))
      << said();
}

TEST_F(Continuing, ADrainedNodeKeepsItsFailureAndItsReportWhenTheRulesChange) {
  EXPECT_THAT(story(R"sh(
    touch bad; accept --drain-failed; cat nodes/n1
    printf '[[node]]\ngpus = 1\n' >>site.toml; accept --drain-failed; verdict $own
    rm bad; echo 'IDLE|' >nodes/n1; accept --drain-failed; verdict fleet/earlier/nodes/n1/*/report.json)sh"),
              ElementsAre("1 fail", StartsWith("IDLE+DRAIN|gpuvet: SIMULATED site.command"), "1 fail", "fail",
                          "0 pass", "fail"))
      << said();
}

TEST_F(Continuing, AFailureAndItsReportOutliveARetryThatIsCancelled) {
  EXPECT_THAT(story(R"sh(
    touch bad; accept; cp $own first
    mv bad slow; start --retry-failed; await test -e began; scancel 2; finish; cmp $own first && echo same)sh"),
              ElementsAre("1 fail", "1 fail", "same"))
      << said();
  EXPECT_THAT(said(), HasSubstr("n1 was not tested again"));
}

TEST_F(Continuing, AFailureAndItsReportOutliveARetryThatIsKilled) {
  EXPECT_THAT(story(R"sh(
    touch bad; accept; cp $own first
    mv bad slow; start --retry-failed; await test -e began; await "$JQ" -e '.jobs.n1 == "2"' fleet/acceptance.json
    stop KILL; scancel 2; echo 'IDLE+DRAIN|bad fan' >nodes/n1
    accept --retry-failed; cmp $own first && echo same)sh"),
              ElementsAre("1 fail", "137 fail", "1 fail", "same"))
      << said();
}

TEST_F(Continuing, WithoutPairsANodeThatOwesItsPairDoesNotPass) {
  EXPECT_THAT(story(R"sh(
    nodes=n1,n2; start --pairs; await test -s jobs/3/states; stop TERM >/dev/null
    accept; job_states)sh"),
              ElementsAre("3 inconclusive inconclusive", "COMPLETED COMPLETED CANCELLED"))
      << said();
  EXPECT_THAT(said(), HasSubstr("continue with --pairs"));
}

TEST_F(Continuing, ADamagedJournalIsNoPass) {
  EXPECT_THAT(story(R"sh(
    accept; echo '{"schema": 2, "rec' >fleet/acceptance.json; accept; ls fleet/*.damaged)sh"),
              ElementsAre("0 pass", StartsWith("3 "), "fleet/acceptance.json.damaged"))
      << said();
}

TEST_F(Continuing, RootBelievesNoFileThatOthersCanChange) {
  if (geteuid() != 0) GTEST_SKIP() << "only root asks this of a file";
  const auto refusal_of = [](const std::string& name) {
    return AllOf(StartsWith("2 "), HasSubstr(name + "'"), HasSubstr("chmod go-w"));
  };
  EXPECT_THAT(story(R"sh(
    accept; cp $own first
    for file in fleet/acceptance.json fleet/report.json; do
      chmod g+w $file; echo $(accept; cat last); chmod g-w $file
    done
    gpuvet run --simulate "$NODE" --level quick --only health.rows --fault row-remap-failed:gpu=0 --json >$own
    chmod g+w $own; accept $patrol
    cp first $own; accept; job_states)sh"),
              ElementsAre("0 pass", refusal_of("acceptance.json"), refusal_of("report.json"), "0 pass",
                          "0 pass", "COMPLETED COMPLETED"))
      << said();
}

TEST_F(Continuing, APatrolIsSilentAboutBusyNodesAndAKeptFailure) {
  EXPECT_THAT(story(R"sh(
    echo 'ALLOCATED|' >nodes/n1; accept $patrol; cat last
    echo 'IDLE|' >nodes/n1; touch bad; accept $patrol
    accept $patrol; cat last; job_states)sh"),
              ElementsAre("0 skip", "1 fail", "0 fail", "FAILED"))
      << said();
}

TEST_F(Continuing, AJobThatGpuvetRefusesToStartHasGpuvetsOwnLineForAReason) {
  EXPECT_THAT(story(R"sh(
    sed -i 's/^timeout.*/hosts = "n2"/' site.toml
    accept; tail -n 1 fleet/nodes/n1/job.log; "$JQ" -r '.nodes[].reason' fleet/report.json)sh"),
              ElementsAre("3 inconclusive", StartsWith("srun: error"),
                          AllOf(HasSubstr("gpuvet: "), HasSubstr("site"), Not(HasSubstr("srun")))))
      << said();
}

TEST_F(Continuing, ASimulationNeitherReleasesNorResumesANode) {
  const auto refusal = AllOf(StartsWith("2 "), HasSubstr("tests no real node"));
  EXPECT_THAT(story(R"sh(
    for option in --release-passed --resume-into-reservation; do echo $(accept --reservation up $option; cat last); done)sh"),
              ElementsAre(refusal, refusal));
}

TEST_F(Continuing, AnErrorLeavesNoJobBehind) {
  EXPECT_THAT(story(R"sh(
    mkdir -p fleet/nodes; touch fleet/nodes/n2 slow; nodes=n1,n2; accept; job_states)sh"),
              ElementsAre("3 inconclusive inconclusive", "CANCELLED"))
      << said();
}

}  // namespace
}  // namespace gpuvet::test
