// Does each word of GPU memory keep what was written to it, and to it alone?
#include <algorithm>
#include "harness/experiments/memory_patterns.hpp"
#include "harness/judge/corrected_errors.hpp"
#include "harness/judge/transfers.hpp"
#include "harness/model/ownership.hpp"
#include "harness/observe/corrected_error_probe.hpp"
#include "harness/observe/holders.hpp"
#include "harness/run/check.hpp"

namespace gpuvet {
namespace {

class Memory : public Check {
 protected:
  void test(const std::function<void(MemoryPatterns&)>& run_pattern) {
    const Device& device = open(gpu());
    MemoryPatterns patterns{device, seed()};
    const auto taken = judge_memory_taken(gpu(), patterns.result(), device.shares_host_memory(),
                                          [this] { return holders(); });
    if (record(taken).status != Status::pass) return;

    working_on({"testing memory", gpu()});
    const CorrectedErrorProbe probe{gpu()};
    std::vector counts{probe.read()};
    run_pattern(patterns);
    counts.push_back(probe.read());
    // One correction may be a cosmic ray. A bad cell needs one whenever a pattern and its complement are
    // read.
    if (has_risen(counts.front(), counts.back())) {
      while (counts.size() <= passes_to_confirm_corrections) {
        patterns.unique_words();
        counts.push_back(probe.read());
      }
    }
    EXPECT_THAT(record(judge_memory_test(gpu(), patterns.result(), settings().seed)), HasNoError());
    EXPECT_THAT(record(judge_corrected_errors(gpu(), counts)), HasNoError());
  }

 private:
  [[nodiscard]] std::vector<GpuProcess> holders() const {
    const auto* device = nvml_device_of(gpu(), host());
    return find_gpu_processes(settings().paths, {device == nullptr ? -1 : device->minor.value_or(-1)})
        .holders;
  }
};

CheckSpec memory_at(Level level) {
  return {.on = each_gpu, .work = Work::on_gpus, .modes = Modes::host, .level = level, .timeout = 120};
}

GPUVET_CHECK_F(Memory, memory, addresses, memory_at(Level::standard)) {
  test([](MemoryPatterns& patterns) { patterns.unique_words(); });
}

GPUVET_CHECK_F(Memory, memory, walking_bits, memory_at(Level::long_)) { test(&MemoryPatterns::walking_bits); }

GPUVET_CHECK_F(Memory, memory, moving_inversions, memory_at(Level::long_)) {
  test(&MemoryPatterns::moving_inversions);
}

GPUVET_CHECK_F(Memory, memory, block_moves, memory_at(Level::long_)) { test(&MemoryPatterns::block_moves); }

GPUVET_CHECK_F(Memory, memory, retention, memory_at(Level::long_)) {
  // Ten seconds are hundreds of the memory's refresh periods.
  test([&](MemoryPatterns& patterns) { patterns.unique_words(std::min(10.0, timeout() / 12)); });
}

}  // namespace
}  // namespace gpuvet
