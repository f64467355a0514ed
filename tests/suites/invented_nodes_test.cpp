// The checks that only judge, given nodes that the simulator does not build.
#include <fmt/format.h>

#include <csignal>

#include "harness/judge/drain.hpp"
#include "harness/judge/visibility.hpp"
#include "harness/model/ownership.hpp"
#include "harness/run/work_order.hpp"
#include "tests/support/invented_node.hpp"
#include "tests/support/program.hpp"

namespace gpuvet::test {
namespace {

TEST_F(InventedNode, AGpuThatACgroupOrAVirtualMachineHasIsNotMissing) {
  withhold_last_gpu();
  EXPECT_EQ(judge("visibility.bus"), "fail hardware.gpu-missing");
  node.files.by_minor[2] = EIO;
  EXPECT_EQ(judge("visibility.bus"), "fail hardware.gpu-missing");
  node.files.by_minor[2] = EPERM;
  EXPECT_EQ(judge("visibility.bus"), "pass");
  node.kernel.gpus[2] = {.pci = node.kernel.gpus[2].pci, .driver = "vfio-pci"};
  EXPECT_EQ(judge("visibility.bus"), "pass");
}

TEST_F(InventedNode, AnUnboundGpuFailsUnlessItIsTheConsolesCard) {
  withhold_last_gpu();
  node.kernel.gpus[2] = {.pci = node.kernel.gpus[2].pci};
  EXPECT_EQ(judge("visibility.bus"), "fail hardware.gpu-missing");
  node.kernel.gpus[2].is_display = true;
  EXPECT_EQ(judge("visibility.bus"), "pass (hardware.gpu-missing)");
}

TEST_F(InventedNode, ALostGpuWhereTheBusCannotBeRead) {
  node.kernel.gpus.clear();
  EXPECT_EQ(judge("visibility.bus"), "skip");
  node.nvml.unreachable = {15};
  EXPECT_EQ(judge("visibility.bus"), "fail hardware.fallen-off-bus");
}

TEST_F(InventedNode, AGpuThatIsLostOnlyAfterNvmlHasListedIt) {
  auto& errors = view.host.nvml.devices[0].health.uncorrected_errors;
  errors.result = 15;
  EXPECT_EQ(judge("health.ecc/gpu0"), "fail hardware.fallen-off-bus");
  errors.result = 999;
  EXPECT_EQ(judge("health.ecc/gpu0"), "inconclusive");
}

TEST_F(InventedNode, CudaAndNvmlMustMeanTheSameGpus) {
  EXPECT_EQ(judge("visibility.identity"), "pass");
  node.files.by_minor[1] = EPERM;
  EXPECT_EQ(judge("visibility.identity"), "fail visibility.access-lost");
  node.files.by_minor[1] = 0;
  node.kernel.gpus[1].uuid = "GPU-other";
  EXPECT_EQ(judge("visibility.identity"), "inconclusive");
  node.cuda.devices[1].bare_uuid = "stranger";
  EXPECT_EQ(judge("visibility.identity"), "fail visibility.access-lost");
}

TEST_F(InventedNode, CudaMustObeyTheMask) {
  node.cuda.devices.pop_back();
  EXPECT_EQ(judge("visibility.mask"), "fail visibility.fewer-than-allocated");
  node.environment.mask = "GPU-0";
  EXPECT_EQ(judge("visibility.mask"), "fail visibility.more-than-allocated");
  node.environment.mask = "GPU-0,GPU-2";
  EXPECT_EQ(judge("visibility.mask"), "fail visibility.fewer-than-allocated");
  node.environment.mask = "GPU-1,GPU-0";
  EXPECT_EQ(judge("visibility.mask"), "pass");
}

TEST_F(InventedNode, AnyOtherErrorOfCuInitFails) {
  node.cuda.devices.clear();
  node.cuda.library.init_result = 304;
  EXPECT_EQ(judge("visibility.cuda"), "fail visibility.no-device");
  node.cuda.library.init_result = 804;
  EXPECT_EQ(judge("driver.version"), "fail driver.version-mismatch");
}

TEST_F(InventedNode, CudaThatIsDeadDrainsOnlyIfNoJobCanBeTheCause) {
  const auto drains = [&](int result) {
    node.cuda.library.init_result = result;
    view.seen = node;
    return calls_for_drain(judge_cuda_devices(view, std::nullopt, {}).result().findings.at(0));
  };
  node.cuda.devices.clear();
  node.environment = {};
  EXPECT_TRUE(drains(999));
  for (const int result : {2, 100, 304}) EXPECT_FALSE(drains(result)) << result;
  node.environment = {.slurm_job = "7"};
  EXPECT_FALSE(drains(999));
  node.environment = {.runtime = "docker"};
  EXPECT_FALSE(drains(999));
  node = {.cuda = node.cuda};
  EXPECT_FALSE(drains(999)) << "a node with no GPU";
}

TEST_F(InventedNode, TheFabricCountsOnlyWithSwitches) {
  node.nvml.devices[1].fabric = {.state = 1};
  EXPECT_EQ(judge("driver.fabric"), "skip");
  node.kernel.nvswitches = 4;
  EXPECT_EQ(judge("driver.fabric"), "fail driver.fabric-manager");
  node.nvml.devices[1].fabric = {.state = 3, .status = 999};
  EXPECT_EQ(judge("driver.fabric"), "fail driver.fabric-manager");
  node.nvml.devices[1].fabric = {.state = 3};
  EXPECT_EQ(judge("driver.fabric"), "pass");
}

TEST_F(InventedNode, AnUnbridgedCardOnlyWarnsButOneCutOffFromTheSwitchesFails) {
  bridge(0, 1);
  EXPECT_EQ(judge("peer.links/gpu2", 2), "pass (hardware.nvlink)");
  for (auto& device : node.nvml.devices) {
    for (auto& link : device.links) link.to_switch = true;
  }
  EXPECT_EQ(judge("peer.links/gpu2", 2), "fail hardware.nvlink");
  node.nvml.devices[0].links[1].result = 999;
  EXPECT_EQ(judge("peer.links/gpu0"), "inconclusive");
}

TEST_F(InventedNode, SwitchesWithoutAnyLinkAreNoPass) {
  EXPECT_EQ(judge("peer.links/gpu0"), "skip");
  node.kernel.nvswitches = 6;
  EXPECT_EQ(judge("peer.links/gpu0"), "inconclusive hardware.nvlink");
}

TEST_F(InventedNode, AContainerMustSeeTheHostsLinksAndDriver) {
  view.mode = Mode::nv;
  EXPECT_EQ(judge("peer.topology"), "pass");
  bridge(0, 2);
  EXPECT_EQ(judge("peer.topology"), "fail container.modes-differ");
  node.cuda.version = 13010;
  EXPECT_EQ(judge("container.libraries"), "pass (container.modes-differ)");
  node.cuda.version = view.host.cuda.version;
  node.nvml.library = {
      .error = "/lib64/libc.so.6: version `GLIBC_2.34' not found (required by libnvidia-ml.so.1)"};
  EXPECT_EQ(judge("container.libraries"), "fail container.glibc-mismatch");
}

TEST_F(InventedNode, OnlyACudaProcessOfAnEndedJobIsALeftover) {
  const auto with = [&](const GpuProcess& holder) {
    node.gpu_processes.holders = {holder};
    return judge("teardown.leftovers/gpu0");
  };
  EXPECT_EQ(with({.name = "python", .minors = {0}, .uses_cuda = true, .job = "499"}),
            "fail teardown.leftover-process");
  EXPECT_EQ(with({.name = "python", .minors = {1}, .uses_cuda = true, .job = "499"}), "pass");
  EXPECT_EQ(with({.name = "python", .minors = {0}, .uses_cuda = true, .job = "500"}), "pass");
  EXPECT_EQ(with({.name = "python", .minors = {0}, .uses_cuda = true}), "pass");
  EXPECT_EQ(with({.name = "logger", .minors = {0}, .job = "499"}), "pass");
  EXPECT_EQ(with({.name = "nv-hostengine", .minors = {0}, .uses_cuda = true, .job = "499"}), "pass");
  node.gpu_processes.running_jobs.reset();
  EXPECT_EQ(with({.name = "python", .minors = {0}, .uses_cuda = true, .job = "499"}), "pass");
}

TEST_F(InventedNode, AHolderOfNoKnownJobMakesAGpuBusyIfNothingElseExplainsItsMemory) {
  const GpuProcess unknown{.pid = 7, .name = "python", .minors = {0}, .uses_cuda = true};
  node.gpu_processes.holders = {unknown};
  EXPECT_EQ(judge("runtime.available/gpu0"), "pass") << "it may be using another GPU";
  node.nvml.devices[0].usage.used_bytes = 50;
  EXPECT_EQ(judge("runtime.available/gpu0"), "inconclusive runtime.device-busy");
  node.gpu_processes.holders[0].job = "500";
  EXPECT_EQ(judge("runtime.available/gpu0"), "pass");
  node.gpu_processes.running_jobs.reset();
  EXPECT_EQ(judge("runtime.available/gpu0"), "inconclusive runtime.device-busy");
  node.gpu_processes.holders = {unknown,
                                {.pid = 8, .name = "nv-hostengine", .minors = {0}, .uses_cuda = true}};
  EXPECT_EQ(judge("runtime.available/gpu0"), "pass");
}

TEST_F(InventedNode, MemoryInUseMeansBusyUnlessADisplayExplainsIt) {
  auto& usage = node.nvml.devices[0].usage;
  usage.used_bytes = 400;
  EXPECT_EQ(judge("runtime.available/gpu0"), "inconclusive runtime.device-busy");
  usage.has_graphics = true;
  EXPECT_EQ(judge("runtime.available/gpu0"), "pass");
  usage.processes_result = 999;
  EXPECT_EQ(judge("runtime.available/gpu0"), "inconclusive");
}

}  // namespace
}  // namespace gpuvet::test
