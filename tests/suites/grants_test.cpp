// Jobs that the test cluster cannot give, made of Slurm's variables and a gres.conf. No controller answers.
#include "tests/support/program.hpp"

namespace gpuvet::test {
namespace {

class Grants : public ProgramTest {
 protected:
  Grants() { environment["SLURM_JOB_ID"] = "7"; }

  Outcome scheduler(const std::string& node, const Words& options = {}) {
    return quick(node, Words{"--only", "scheduler"} + options);
  }

  std::string uuid_of(const std::string& node, std::size_t place, const char* key = "uuid") {
    const auto in_job = environment;
    std::erase_if(environment, [](const auto& entry) {
      return entry.first.starts_with("SLURM_JOB") || entry.first.starts_with("CUDA_");
    });
    auto uuid = gpus_of(node).at(place).value(key, "");
    environment = in_job;
    return uuid;
  }

  Outcome hook(const std::string& name, const std::string& node, const Words& options = {}) {
    return execute(Words{"env", "-u", "PATH", program, "hook", name, "--timeout", "0.2", "--simulate", node} +
                   options);
  }
};

TEST_F(Grants, OutsideAJobTheSuiteSkipsAndWithoutAnyWordItCannotTell) {
  const auto unknown = quick("single-h100");
  EXPECT_EQ(unknown.status, 3);
  EXPECT_EQ(unknown.statuses("runtime.kernel"), "inconclusive");

  environment.erase("SLURM_JOB_ID");
  EXPECT_EQ(scheduler("single-h100").statuses("scheduler"), "skip");
  const auto none = execute({program, "allocated", "--uuids", "--simulate", "single-h100"});
  EXPECT_EQ(none.status, 3);
  EXPECT_EQ(none.out, "");
}

// The first device file is gpu2's.
TEST_F(Grants, TheRightNumberOfTheWrongGpusFails) {
  write("slurm/gres.conf", "Name=gpu File=/dev/nvidia[0-3]");
  environment["SLURM_JOB_GPUS"] = "0";
  EXPECT_THAT(scheduler(node_like("pcie-l40s", {{"granted_gpus", {2}}})), Passes());
  EXPECT_THAT(scheduler(node_like("pcie-l40s", {{"granted_gpus", {1}}})),
              EndsWith(1, "visibility.more-than-allocated"));
}

TEST_F(Grants, AMaskOfUuidsIsTakenOnlyWhereSlurmsListCanBeRebuilt) {
  environment["SLURM_JOB_GPUS"] = "1";
  environment["CUDA_VISIBLE_DEVICES"] = uuid_of("pcie-l40s", 1);
  EXPECT_EQ(scheduler("pcie-l40s").statuses("scheduler.allocation"), "inconclusive");
  write("slurm/gres.conf", "AutoDetect=nvml");
  EXPECT_THAT(scheduler("pcie-l40s"), Passes());
  environment["CUDA_VISIBLE_DEVICES"] = uuid_of("pcie-l40s", 0);
  EXPECT_THAT(scheduler("pcie-l40s"), EndsWith(1, "visibility.more-than-allocated"));
}

TEST_F(Grants, MigInstancesAreCountedAndPrinted) {
  const auto instance = uuid_of("mig-a100", 4, "mig_uuid");
  environment["SLURM_JOB_GPUS"] = "0-5";
  EXPECT_THAT(scheduler("mig-a100", {"--whole-node", "--expect-gpus", "6"}), Passes());
  environment["SLURM_JOB_GPUS"] = "4";
  environment["CUDA_VISIBLE_DEVICES"] = instance;
  EXPECT_THAT(scheduler("mig-a100"), Passes());
  EXPECT_THAT(scheduler("mig-a100", {"--whole-node"}), EndsWith(1, "scheduler.gres-misconfigured"));
  EXPECT_EQ(execute({program, "allocated", "--uuids", "--simulate", "mig-a100"}).out, instance + "\n");
}

TEST_F(Grants, AGrantedGpuThatIsNotOnTheBusIsMissing) {
  environment["SLURM_JOB_GPUS"] = "0,1,2,3";
  EXPECT_THAT(scheduler("pcie-l40s", {"--fault", "gpu-missing:gpu=1"}), EndsWith(1, "hardware.gpu-missing"));
}

TEST_F(Grants, AnEpilogBlamesOnlyItsJobsGpusAndNeverWhatItCannotTell) {
  const Words leftover{"--fault", "leftover-process:gpu=2"};
  environment["SLURM_JOB_GPUS"] = "0";
  const auto unmapped = hook("epilog", "pcie-l40s", leftover);
  EXPECT_EQ(unmapped.status, 0);
  EXPECT_THAT(unmapped.err, HasSubstr("cannot tell"));

  write("slurm/gres.conf", "Name=gpu File=/dev/nvidia[0-3]");
  EXPECT_THAT(hook("epilog", "pcie-l40s", leftover).out, HasSubstr("teardown.leftover-process: python"));
  EXPECT_THAT(hook("prolog", "pcie-l40s", {"--fault", "off-bus:gpu=2"}).out,
              HasSubstr("hardware.fallen-off-bus"));
  EXPECT_EQ(hook("prolog", "pcie-l40s", {"--fault", "driver-mismatch"}).status, 1);
  for (const char* harmless : {"leftover-process:gpu=1", "off-bus:gpu=1", "device-busy:gpu=2", "driver-hang"})
    EXPECT_EQ(hook("epilog", "pcie-l40s", {"--fault", harmless}).status, 0) << harmless;
  EXPECT_EQ(hook("epilog", node_like("pcie-l40s", {{"behaviour", {{"monitors", "running"}}}})).status, 0);
  EXPECT_EQ(hook("epilog", "cpu-only").status, 0);
}

TEST_F(Grants, AnEpilogWaitsForMemoryButNotForEver) {
  environment["SLURM_JOB_GPUS"] = "0";
  const std::string job_then = R"sh(
    mkfifo "$HOME/ready"
    simulated-training 2>"$HOME/ready" &
    read -r _ <"$HOME/ready"; rm "$HOME/ready"; kill -INT $!; wait; exec "$@")sh";
  // In a PID namespace of its own, every process can be inspected.
  const auto after_job = [&](const Words& node, const Words& command) {
    return execute(Words{"unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc", program,
                         "simulate"} +
                   node + Words{"--", "sh", "-c", job_then, "sh", program} + command);
  };
  EXPECT_EQ(after_job({node_like("single-h100", {{"behaviour", {{"memory_release", "deferred"}}}})},
                      {"hook", "epilog"})
                .status,
            0);
  const Words leaking{"single-h100", "--fault", "teardown-leak:gpu=0"};
  const auto leaked = after_job(leaking, {"hook", "epilog", "--timeout", "0.2"});
  EXPECT_EQ(leaked.status, 1);
  EXPECT_THAT(leaked.out, HasSubstr("teardown.memory-not-released"));
  EXPECT_THAT(after_job(leaking, {"holders"}).out, HasSubstr("nvidia-smi --gpu-reset -i GPU-"));
}

TEST_F(Grants, AHealthCheckIsPassiveAndDrainsOnlyForTheNodesOwnFaults) {
  const auto node = small_dgx(3);
  for (const char* fault :
       {"driver-missing", "off-bus:gpu=1", "nvlink-down:gpu=1,link=2", "ecc:gpu=2", "leftover-process:gpu=0",
        "ecc-rising:gpu=2", "fabric-down", "uvm-missing", "compute-prohibited:gpu=0"})
    EXPECT_EQ(hook("health", node, {"--fault", fault}).status, 1) << fault;
  EXPECT_EQ(hook("health", node, {"--fault", "gpu-missing:gpu=2", "--expect-gpus", "3"}).status, 1);
  EXPECT_THAT(hook("health", "single-h100", {"--fault", "gpu-missing:gpu=0", "--expect-gpus", "1"}).out,
              HasSubstr("hardware.gpu-missing"));
  EXPECT_THAT(hook("health", node, {"--fault", "stub-library", "--fault", "ecc:gpu=1"}).out,
              HasSubstr("hardware.ecc-uncorrectable"));
  // Only a context would meet the first.
  for (const char* fault : {"driver-crash:gpu=0", "device-busy:gpu=0"}) {
    const auto outcome = hook("health", node, {"--fault", fault});
    EXPECT_EQ(outcome.status, 0) << fault;
    EXPECT_EQ(outcome.err, "");
  }
  const auto stub = hook("health", node, {"--fault", "stub-library"});
  EXPECT_EQ(stub.status, 0);
  EXPECT_THAT(stub.err, HasSubstr("cannot tell"));
  EXPECT_THAT(execute({program, "holders", "--simulate", node, "--fault", "off-bus:gpu=1"}).out,
              HasSubstr("Next: reboot"));
}

TEST_F(Grants, ServicesGetTenMinutesAfterBootButHardwareDoesNot) {
  const auto after = [&](const std::string& seconds, const Words& faults) {
    return execute(
        Words{program, "simulate", "dgx-a100", "--fault", "fabric-down"} + faults +
        Words{"--", "sh", "-c",
              R"(echo "$1 9.00" >"$GPUVET_SIMULATED_NODE/proc/uptime"; "$0" hook health --timeout 0.1)",
              program, seconds});
  };
  const auto booting = after("590.25", {});
  EXPECT_EQ(booting.status, 0);
  EXPECT_THAT(booting.err, HasSubstr("cannot tell: driver.fabric-manager"));
  EXPECT_EQ(after("610.25", {}).status, 1);
  EXPECT_THAT(after("30.00", {"--fault", "row-remap-failed:gpu=2"}).out, HasSubstr("hardware.row-remap"));
}

}  // namespace
}  // namespace gpuvet::test
