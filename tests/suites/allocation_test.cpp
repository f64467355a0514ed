// The scheduler suite, in real jobs.
#include <fmt/format.h>

#include "tests/support/cluster.hpp"

namespace gpuvet::test {
namespace {

using Allocation = ClusterTest;

/// Any kernel on another GPU than these two crashes its process.
Words traps_on_all_but(int one, int other) {
  Words faults;
  for (int gpu = 0; gpu < 8; ++gpu) {
    if (gpu != one && gpu != other)
      faults = faults + Words{"--fault", fmt::format("driver-crash:gpu={}", gpu)};
  }
  return faults;
}

std::string uuids_in(const Outcome& run) {
  return run.report.at("gpus").at(0).value("uuid", "") + "," + run.report.at("gpus").at(1).value("uuid", "") +
         "\n";
}

// Another job has the first three, so ours gets the files 3 and 4: the last GPU on the bus, and the first.
TEST_F(Allocation, TwoOfEightGpusPassInAllModesAndNoOtherIsTouched) {
  ASSERT_NO_FATAL_FAILURE(play(Words{"dgx-a100"} + traps_on_all_but(0, 7), R"sh(
    await job_is "$(sbatch --parsable --gres=gpu:3 --wrap 'sleep 600')" RUNNING
    record part srun --gres=gpu:2 gpuvet run --level quick --gpu-flag both --only '[!t]*' --only '*/all_reduce' --out part
    record uuids srun --gres=gpu:2 gpuvet allocated --uuids
    record step sbatch --wait --gres=gpu:4 --wrap 'srun --gres=gpu:2 gpuvet run --only scheduler --out step'
    record none srun gpuvet run --out none
    record no_uuids srun gpuvet allocated --uuids
    record login salloc --gres=gpu:1 gpuvet run --simulate dgx-a100 --only scheduler --out login
    record inside srun --gres=gpu:2 gpuvet run --simulate dgx-a100 --only scheduler --only runtime --out inside
  )sh"));

  const auto part = recorded("part");
  ASSERT_THAT(part, Passes());
  EXPECT_THAT(part.codes("warning"), testing::IsEmpty());
  EXPECT_EQ(part.report["gpus"][0]["gpu"], 0);
  EXPECT_EQ(part.report["gpus"][1]["gpu"], 7);
  for (const char* mode : {"host", "nv", "nvccli"}) {
    EXPECT_EQ(part.statuses("scheduler", mode), "pass") << mode;
    EXPECT_THAT(part.checks("scheduler.isolation", mode).at(0).value("reason", ""),
                HasSubstr("6 other GPUs"));
  }
  EXPECT_THAT(Words({uuids_in(part), part.report["gpus"][1].value("uuid", "") + "," +
                                         part.report["gpus"][0].value("uuid", "") + "\n"}),
              testing::Contains(recorded("uuids").out));

  EXPECT_THAT(recorded("step"), Passes());
  EXPECT_EQ(recorded("step").report["gpus"].size(), 2);
  EXPECT_THAT(recorded("none"), EndsWith(1, "scheduler.no-gpu-allocated"));
  EXPECT_EQ(recorded("no_uuids").status, 1);
  EXPECT_EQ(recorded("no_uuids").out, "");
  EXPECT_THAT(recorded("login"), EndsWith(1, "scheduler.no-gpu-allocated"));
  EXPECT_THAT(recorded("login").out, HasSubstr("srun"));
  // A node that is simulated inside the job honours the job's cgroup too.
  EXPECT_THAT(recorded("inside"), Passes());
  EXPECT_EQ(uuids_in(recorded("inside")), uuids_in(part));
}

// Without a cgroup the indices 0 and 1 are CUDA's ordinals, and its order is the bus's reversed.
TEST_F(Allocation, WithoutACgroupTheMaskIsAWarningAndAnotherMaskAnError) {
  ASSERT_NO_FATAL_FAILURE(play(Words{"dgx-a100", "--unconstrained"} + traps_on_all_but(6, 7), R"sh(
    job() { srun --gres=gpu:2 "$@"; }
    record masked job gpuvet run --level quick --gpu-flag both --only scheduler --only nccl --out masked
    record bare job env -u CUDA_VISIBLE_DEVICES gpuvet run --out bare
    record others job env CUDA_VISIBLE_DEVICES=2,3 gpuvet run --out others
    record fewer job env CUDA_VISIBLE_DEVICES=1 gpuvet run --out fewer
    record uuids job env CUDA_VISIBLE_DEVICES=2,3 gpuvet allocated --uuids
    record by_uuid job env CUDA_VISIBLE_DEVICES="$(cat uuids.out)" gpuvet run --only scheduler --out by_uuid
    record cleanenv job gpuvet run --only scheduler --gpu-flag nv --runtime-arg=--cleanenv --out cleanenv
  )sh"));

  const auto masked = recorded("masked");
  ASSERT_THAT(masked, Passes());
  EXPECT_THAT(masked.codes("warning"), testing::ElementsAre("scheduler.devices-unconstrained"));
  EXPECT_THAT(recorded("bare"), EndsWith(1, "visibility.more-than-allocated"));
  EXPECT_THAT(recorded("bare").out, HasSubstr("can open gpu0, gpu1"));
  EXPECT_EQ(recorded("bare").statuses("runtime.kernel"), "skip");
  EXPECT_THAT(recorded("others"), EndsWith(1, "visibility.more-than-allocated"));
  EXPECT_THAT(recorded("others").first_finding().value("message", ""), HasSubstr("gpu4, gpu5"));
  EXPECT_THAT(recorded("fewer"), EndsWith(1, "visibility.fewer-than-allocated"));
  EXPECT_EQ(recorded("uuids").out, uuids_in(masked));
  EXPECT_THAT(recorded("by_uuid"), Passes());
  EXPECT_THAT(recorded("cleanenv"), EndsWith(1, "visibility.more-than-allocated"));
  EXPECT_EQ(recorded("cleanenv").statuses("scheduler.allocation", "nv"), "fail");
}

// Docker's daemon starts its containers outside the job's cgroup. Here a wrapper leaves it in the same way.
TEST_F(Allocation, AContainerOutsideTheJobsCgroupIsNamed) {
  write_script("bin/leave", R"sh(echo 0 >"/sys/fs/cgroup/devices/$GROUP/cgroup.procs" && exec "$@")sh");
  write_script("bin/apptainer",
               fmt::format(R"sh(exec leave '{}' "$@")sh",
                           fs::canonical(build_folder / "libexec/gpuvet/apptainer").string()));
  ASSERT_NO_FATAL_FAILURE(play({"dgx-a100"}, R"sh(
    PATH=$PWD/bin:$PATH
    mkdir "/sys/fs/cgroup/devices/docker"
    record runtime srun --gres=gpu:2 gpuvet run --only scheduler --gpu-flag nv --out runtime
    GROUP=docker record docker srun --gres=gpu:2 leave env -u CUDA_VISIBLE_DEVICES gpuvet run --out docker
  )sh"));

  const auto runtime = recorded("runtime");
  EXPECT_THAT(runtime, EndsWith(1, "visibility.more-than-allocated"));
  EXPECT_EQ(runtime.statuses("scheduler", "host"), "pass");
  EXPECT_THAT(runtime.checks("scheduler.isolation", "nv").at(0).value("reason", ""),
              HasSubstr("outside the job's. There it can also open gpu0"));
  const auto docker = recorded("docker");
  ASSERT_THAT(docker, EndsWith(1, "visibility.more-than-allocated"));
  EXPECT_THAT(docker.first_finding().value("message", ""), HasSubstr("Docker's daemon"));
  EXPECT_THAT(docker.first_finding().value("remedy", ""), HasSubstr("gpuvet allocated --uuids"));
}

}  // namespace
}  // namespace gpuvet::test
