// A node's line in a fleet's report.
#include "harness/results/summary.hpp"

#include <gtest/gtest.h>

namespace gpuvet::test {

TEST(NodeSummary, AMigNodeIsListedByItsGpusAndNotByItsInstances) {
  Report report;
  for (const char* gpu : {"GPU-a", "GPU-a", "GPU-a", "GPU-b", "GPU-b", "GPU-b"}) {
    auto& instance = report.gpus.emplace_back();
    instance.uuid = gpu;
    instance.mig_uuid = "MIG-" + std::to_string(report.gpus.size());
    instance.memory_bytes = 1U << 30U;
  }
  const auto node = summarise(report);
  EXPECT_EQ(node.gpu_count, 2);
  EXPECT_EQ(node.memory_mib, 3 * 1024);
}

}  // namespace gpuvet::test
