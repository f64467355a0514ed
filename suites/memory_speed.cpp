// How fast is each GPU's memory, from within and from the host?
#include "harness/base/files.hpp"
#include "harness/base/numa.hpp"
#include "harness/experiments/clocks.hpp"
#include "harness/experiments/copies.hpp"
#include "harness/judge/floors.hpp"
#include "harness/judge/load.hpp"
#include "harness/judge/transfers.hpp"
#include "harness/model/figures.hpp"
#include "harness/model/topology.hpp"
#include "harness/observe/pci_topology.hpp"
#include "harness/run/check.hpp"
#include "suites/timing.hpp"

namespace gpuvet {
namespace {

GPUVET_CHECK(memory, bandwidth, timed_on_each_gpu(Timing::brief, {"health.clocks"})) {
  const Device& device = open(gpu());
  working_on({"copying within memory", gpu()});
  const DeviceCopy copy{device, seed()};
  const GpuClocks clocks{gpu(), device};
  const auto timed = time_warm({&clocks}, copy.work());
  auto rate = speed("device_copy", timed.rate, conditions_within(gpu(), device));
  // A MIG instance has only a part of the bus.
  if (gpu().mig_uuid.empty()) rate = with_memory_floor(rate, device.specification());
  record(rate_with_clock(rate, timed.sm_megahertz));
  if (timed.memory_megahertz.is_set())
    measure({.name = "device_copy_memory_clock",
             .value = static_cast<double>(timed.memory_megahertz.value),
             .unit = "MHz"});
  EXPECT_THAT(record(judge_device_copy(gpu(), copy.verify())), HasNoError());
  note(fmt::format("{} bytes right", copy.target().size()));
}

GPUVET_CHECK(memory, host_bandwidth,
             timed_on_each_gpu(Timing::over_pcie, {"memory.bandwidth", "health.pcie"})) {
  if (has_mig(owned())) GTEST_SKIP() << "MIG instances share their GPU's link";
  const auto numa_node = numa_node_of(gpu(), settings().paths);
  // A sandbox may hide the PCI bus. If the bus names no NUMA node, there is none to choose.
  const bool is_near =
      numa_node ? prefer_memory_of(*numa_node) : path_exists(settings().paths.pci_devices() / gpu().pci);
  const Conditions path{path_to_host(gpu(), host()) + (is_near ? "" : on_any_numa_node)};

  const Device& device = open(gpu());
  working_on({"copying between the host and the GPU", gpu()});
  const GpuClocks clocks{gpu(), device};
  for (const auto& [name, direction] : {std::pair{"host_to_device", HostCopy::Direction::to_device},
                                        {"device_to_host", HostCopy::Direction::to_host}}) {
    const HostCopy copy{device, direction, seed()};
    const auto timed = time_warm({&clocks}, copy.work());
    record(rate_with_clock(with_host_copy_floor(speed(name, timed.rate, path), gpu(), host()),
                           timed.sm_megahertz));
    EXPECT_THAT(record(judge_host_copy(gpu(), name, copy.verify())), HasNoError());
  }
  note(numa_node && is_near ? fmt::format("pinned on NUMA node {}", *numa_node) : "pinned");
}

}  // namespace
}  // namespace gpuvet
