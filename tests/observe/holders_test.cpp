#include "harness/observe/holders.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <functional>

#include "harness/base/process/child.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/observe/kernel_view.hpp"
#include "harness/platform/slurm/process_jobs.hpp"

namespace gpuvet::test {
namespace {

class Holders : public testing::Test {
 protected:
  Holders() {
    fs::create_directories(root.path() / "dev");
    for (const auto& file : {paths.gpu_file(0), paths.gpu_file(1), paths.uvm_file()}) replace_file(file, "x");
  }

  ~Holders() override {
    if (child > 0) kill(child, SIGKILL);
    if (child > 0) waitpid(child, nullptr, 0);
  }

  void in_child(const std::function<void()>& act) {
    child = fork();
    if (child != 0) return;
    act();
    for (;;) pause();
  }

  bool is_found_holding(int minor, char state = 'S') {
    return poll_until(deadline_in(10), [&] {
      const auto gpu_processes = find_gpu_processes(paths, {0, 1});
      const auto* holder = find_by(gpu_processes.holders, child, &GpuProcess::pid);
      return holder != nullptr && holder->minors == std::vector{minor} &&
             read_process(child).value_or(Process{}).state == state;
    });
  }

  ScratchFolder root{"gpuvet-test"};
  HostPaths paths{root.path()};
  pid_t child = 0;
};

TEST_F(Holders, AFileIsKnownUnderAnyName) {
  fs::create_hard_link(paths.gpu_file(1), root.path() / "innocent");
  in_child([&] { open((root.path() / "innocent").c_str(), O_RDONLY); });
  EXPECT_TRUE(is_found_holding(1));
}

TEST_F(Holders, AMappingCountsAfterItsFileIsClosed) {
  in_child([&] {
    const Descriptor file{open(paths.gpu_file(0).c_str(), O_RDONLY)};
    if (mmap(nullptr, 1, PROT_READ, MAP_SHARED, file.get(), 0) == MAP_FAILED) _exit(1);
  });
  EXPECT_TRUE(is_found_holding(0));
}

TEST_F(Holders, AZombieLeaderStillHoldsThroughItsThreads) {
  // The files of a process whose leader has exited belong to root.
  if (geteuid() != 0) GTEST_SKIP() << "only root may look";
  in_child([&] {
    open(paths.gpu_file(1).c_str(), O_RDONLY);
    std::thread{pause}.detach();
    syscall(SYS_exit, 0);
  });
  EXPECT_TRUE(is_found_holding(1, 'Z'));
}

TEST_F(Holders, AJobRunsWhileItHasAStepDaemon) {
  // A process's name comes from its file, and its title from its first argument.
  const auto daemon = root.path() / "slurmstepd";
  fs::create_symlink("/bin/bash", daemon);
  const Child step{
      {.words = {"/bin/bash", "-c", "exec -a 'slurmstepd: [812.batch]' \"$0\" -c 'read line'", daemon}}};
  EXPECT_TRUE(poll_until(deadline_in(10), [&] {
    return has(find_gpu_processes(paths, {}).running_jobs.value_or(std::vector<std::string>{}), "812");
  }));
}

TEST_F(Holders, ATaskThatHasJustLeftItsStepDaemonLeavesTheRunningJobsKnown) {
  const Child task{{.words = {"/bin/sh", "-c", "read line; [ -n \"$line\" ]"}}};
  auto as_listed = read_process(task.pid()).value();
  as_listed.name = "slurmstepd";
  ASSERT_TRUE(poll_until(deadline_in(60), [&] {
    return contains(read_file(proc_folder(task.pid()) / "cmdline").value_or(""), "read line");
  }));
  EXPECT_EQ(ProcessJobs({read_process(1).value(), as_listed}).running(), std::vector<std::string>{});
}

TEST(KernelFiles, AddressesAndBothModulesVersionLines) {
  EXPECT_EQ(canonical_pci("00000000:4E:00.0"), "0000:4e:00.0");
  EXPECT_EQ(canonical_pci("00010000:01:00.0"), "10000:01:00.0");

  const ScratchFolder root{"gpuvet-test"};
  const HostPaths paths{root.path()};
  fs::create_directories(paths.driver());
  replace_file(paths.driver() / "version",
               "NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.104.05  Sat Aug 19 01:15:15 UTC "
               "2023\nGCC version: 11.4.0\n");
  EXPECT_EQ(read_kernel_view(paths).module_version, "535.104.05");
}

}  // namespace
}  // namespace gpuvet::test
