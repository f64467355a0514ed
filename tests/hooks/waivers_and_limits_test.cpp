// What the hooks drain for and what they leave alone: under waivers, after a boot, and with a bad disk.
#include "tests/hooks/remembering.hpp"

namespace gpuvet::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::StartsWith;

class HookLimits : public Remembering {
 protected:
  /// `job HOOK GPUS` prints the status of a prolog or an epilog, and all that it says.
  Words story_with_jobs(const std::string& script) {
    return story(R"sh(
      job() { said=$(SLURM_JOB_ID=1 SLURM_JOB_GPUS=$2 gpuvet hook "$1" --timeout 0.01 "${@:3}" 2>&1); echo $? $said; }
      export -f job
      )sh" + script);
  }

  static std::string waiver_of(const std::string& code, const std::string& keys = "") {
    return fmt::format("[[waiver]]\ncode = '{}'\nuntil = 2099-01-01\nreason = 'RMA'\n{}\n", code, keys);
  }
  static testing::Matcher<std::string> refused_for(const std::string& code) {
    return StartsWith("1 gpuvet: " + code);
  }
};

TEST_F(HookLimits, AWaiverByPositionCoversNoGpuThatHasMovedUp) {
  const auto waivers =
      waiver_of("hardware.gpu-missing") + waiver_of("hardware.row-remap", "gpu = 0\naction = 'repair'");
  write("site.toml", waivers);
  write("two.toml", "[[node]]\ngpus = 2\n" + waivers);
  const auto refused = AllOf(refused_for("hardware.row-remap"), HasSubstr("by its position"));
  EXPECT_THAT(story_with_jobs(R"sh(
    meant="--simulate $SMALL --fault row-remap-failed:gpu=0"
    moved="--simulate $SMALL --fault gpu-missing:gpu=0 --fault row-remap-failed:gpu=1"
    check --site site.toml $meant; job prolog 0,1 --site site.toml --state state $meant
    cp -a state for-jobs
    job prolog 0 --site site.toml --state for-jobs $moved
    job epilog 0 --site two.toml $moved
    gpuvet run --level quick --only health.rows --site site.toml --state state $moved >>said; echo "run $?"
    check --site site.toml $moved)sh"),
              ElementsAre(sound, AllOf(StartsWith("0 "), HasSubstr("waived until")), refused, refused,
                          "run 1", drained_for("hardware.row-remap")))
      << said();
}

TEST_F(HookLimits, AWaiverForALostGpuDoesNotHideThatCudaIsDead) {
  write("site.toml", waiver_of("hardware.fallen-off-bus", "gpu = 1"));
  EXPECT_THAT(story("check --site site.toml --simulate pcie-l40s --fault off-bus:gpu=1"),
              ElementsAre(drained_for("visibility.no-device")))
      << said();
}

TEST_F(HookLimits, ThePrologAndTheEpilogRefuseABrokenFabricOrGpu) {
  environment["HOPPER"] = tiny("dgx-h100", 2);
  // In a PID namespace, so that no Fabric Manager of this machine is seen.
  write("story.sh", R"sh(
    for hook in prolog epilog; do
      job $hook 0,1 --simulate "$SMALL"
      for fault in fabric-down ecc:gpu=1 reset-required:gpu=1; do job $hook 0,1 --simulate "$SMALL" --fault $fault; done
    done
    job prolog 0,1 --simulate "$HOPPER" --fault fabric-down
    # Beside a Fabric Manager, the prolog does not start CUDA.
    ln -s /bin/bash nv-fabricmanager; mkfifo never
    read -r _ < <(./nv-fabricmanager -c 'echo; read -r _ <>never' 2>&1)
    job prolog 0,1 --simulate "$SMALL" --fault fabric-down)sh");
  const auto fabric = refused_for("driver.fabric-manager");
  const auto ecc = refused_for("hardware.ecc-uncorrectable");
  const auto reset = refused_for("hardware.reset-required");
  EXPECT_THAT(story_with_jobs("unshare --map-root-user --pid --fork --mount-proc bash story.sh"),
              ElementsAre("0", fabric, ecc, reset, "0", fabric, ecc, reset, fabric, "0"));
}

TEST_F(HookLimits, TheHealthCheckGivesAnEpilogsDrainItsReasonAndResumesTheNode) {
  EXPECT_THAT(story_with_jobs(R"sh(
    at() { check --simulate single-h100 "$@"; }; left=--fault=leftover-process:gpu=0
    job epilog 0 --state state --simulate single-h100 $left
    echo 'IDLE+DRAIN|Epilog error' >nodes/n1
    at $left; at; at)sh"),
              ElementsAre(refused_for("teardown.leftover-process"), drained_for("teardown.leftover-process"),
                          passes_but_drained, sound))
      << said();
}

TEST_F(HookLimits, AVanishedAdapterIsOneFault) {
  environment["FOUR"] = tiny("dgx-a100", 4);
  write("site.toml", "[[node]]\nadapters = 4\n");
  const auto once =
      AllOf(drained_for("network.adapter-missing"), HasSubstr("mlx5_1"), Not(HasSubstr(" more")));
  EXPECT_THAT(story(R"sh(
    SMALL=$FOUR on 'check; rm -r ${port%/ports/1}; check
        rm -r $node/sys/bus/pci/devices/0000:08:00.0; check; check --site site.toml')sh"),
              ElementsAre(sound, once, once, once))
      << said();
  EXPECT_THAT(said(), Not(HasSubstr(" more")));
}

TEST_F(HookLimits, ASkippedCheckDrainsNothing) {
  EXPECT_THAT(story(R"sh(
    at() { check --simulate single-h100 --fault ecc:gpu=0 "$@"; }
    at --skip health.ecc; at --skip network)sh"),
              ElementsAre(sound, drained_for("hardware.ecc-uncorrectable")))
      << said();
}

TEST_F(HookLimits, ADiskThatIsFullFromTheFirstCallStillDrains) {
  EXPECT_THAT(story(R"sh(
    mkdir state
    unshare --map-root-user --mount bash -c 'mount -t tmpfs -o size=4k,mode=755 full state && ! cat /dev/zero >state/all &&
      check --simulate single-h100 --fault ecc:gpu=0')sh"),
              ElementsAre(drained_for("hardware.ecc-uncorrectable")))
      << said();
  EXPECT_THAT(said(), HasSubstr("the state was not saved"));
}

TEST_F(HookLimits, ADamagedRecordIsNoPassInTheMetrics) {
  EXPECT_THAT(story(R"sh(
    at() { check --simulate single-h100 --prometheus metrics >/dev/null; grep -o 'verdict="[a-z]*"} 1' metrics; }
    at; truncate -s 20 state/health.json; at)sh"),
              ElementsAre(HasSubstr("pass"), HasSubstr("inconclusive")))
      << said();
}

TEST_F(HookLimits, ASiteCommandThatHangsDrainsButNotForTenMinutesAfterABoot) {
  write("site.toml", "[[check]]\nname = 'x'\ncommand = ['sleep', '1000']\ntimeout = 0.1\n");
  EXPECT_THAT(story(R"sh(
    on 'for seconds in 599 601; do echo "$seconds.0 1.0" >$node/proc/uptime; check --site site.toml; done')sh"),
              ElementsAre(sound, AllOf(drained_for("site.command"), HasSubstr("did not end within"))))
      << said();
}

}  // namespace
}  // namespace gpuvet::test
