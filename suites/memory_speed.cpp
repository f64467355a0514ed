// How fast is each GPU's memory, from within and from the host?
#include "harness/base/numa.hpp"
#include "harness/experiments/copies.hpp"
#include "harness/experiments/stopwatch.hpp"
#include "harness/judge/floors.hpp"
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
  const auto rate =
      speed("device_copy", Stopwatch{device}.rate_of(copy.work()), conditions_within(gpu(), device));
  // A MIG instance has only a part of the bus.
  measure(gpu().mig_uuid.empty() ? with_memory_floor(rate, device.specification()) : rate);
  EXPECT_THAT(record(judge_device_copy(gpu(), copy.verify())), HasNoError());
  note(fmt::format("{} bytes right", copy.target().size()));
}

GPUVET_CHECK(memory, host_bandwidth,
             timed_on_each_gpu(Timing::over_pcie, {"memory.bandwidth", "health.pcie"})) {
  if (has_mig(owned())) GTEST_SKIP() << "MIG instances share their GPU's link";
  const auto numa_node = numa_node_of(gpu(), settings().paths);
  const bool is_near = !numa_node || prefer_memory_of(*numa_node);
  const Conditions path{path_to_host(gpu(), host()) + (is_near ? "" : ", any NUMA node")};

  const Device& device = open(gpu());
  working_on({"copying between the host and the GPU", gpu()});
  Stopwatch stopwatch{device};
  for (const auto& [name, direction] : {std::pair{"host_to_device", HostCopy::Direction::to_device},
                                        {"device_to_host", HostCopy::Direction::to_host}}) {
    const HostCopy copy{device, direction, seed()};
    measure(with_pcie_floor(speed(name, stopwatch.rate_of(copy.work()), path), gpu(), host()));
    EXPECT_THAT(record(judge_host_copy(gpu(), name, copy.verify())), HasNoError());
  }
  note(numa_node && is_near ? fmt::format("pinned on NUMA node {}", *numa_node) : "pinned");
}

}  // namespace
}  // namespace gpuvet
