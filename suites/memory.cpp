// Does each word of GPU memory keep what was written to it, and to it alone?
#include <thread>

#include "harness/base/text.hpp"
#include "harness/experiments/memory_test.hpp"
#include "harness/model/ownership.hpp"
#include "harness/observe/holders.hpp"
#include "harness/run/check.hpp"

namespace gpuvet {
namespace {

using kernels::Pattern;

constexpr double least_share_tested = 0.95;
/// Hundreds of the memory's refresh periods.
constexpr double seconds_of_retention = 10;

class Memory : public Check {
 protected:
  /// Runs `patterns` over nearly all free memory.
  void test(const std::function<void()>& patterns) {
    const Device& device = open(gpu());
    const TestedMemory memory{device};
    memory_ = &memory;
    measure({.name = "tested_bytes", .value = static_cast<double>(memory.bytes()), .unit = "B"});
    measure({.name = "free_bytes", .value = static_cast<double>(memory.free_bytes()), .unit = "B"});
    const bool has_enough = static_cast<double>(memory.bytes()) >=
                                least_share_tested * static_cast<double>(memory.free_bytes()) &&
                            memory.bytes() >= gpu().memory_bytes / 2;
    if (device.shares_host_memory() ? memory.bytes() == 0 : !has_enough)
      return report(Setback::doubt(too_little(memory.bytes())));

    working_on({"testing memory", gpu()});
    patterns();
    measure(
        {.name = "mismatched_words", .value = static_cast<double>(mismatched_), .unit = "count", .max = 0});
    note(fmt::format("{} of the {} that were free", mebibytes(memory.bytes()),
                     mebibytes(memory.free_bytes())));
  }

  void write(Pattern pattern) { judge(memory_->sweep({}, pattern)); }
  void verify(Pattern pattern) { judge(memory_->sweep(pattern, {})); }

  void judge(const Comparison& result) {
    if (result.mismatched == 0 || std::exchange(mismatched_, mismatched_ + result.mismatched) != 0) return;
    fail(finding("hardware.memory",
                 fmt::format("{} of {}'s words were wrong; address {:#x} (offset {:#x} of the tested memory) "
                             "gave {:#018x}, "
                             "not {:#018x}; the seed was {}",
                             result.mismatched, gpu().label, memory_->address_of(result.first_index),
                             result.first_index * sizeof(std::uint64_t), result.actual, result.expected,
                             situation().seed))
             .on(gpu()));
  }

  [[nodiscard]] Pattern unique() const { return {Pattern::unique, seed()}; }

  const TestedMemory* memory_ = nullptr;

 private:
  [[nodiscard]] Finding too_little(std::size_t bytes) const {
    auto message = fmt::format("only {} of {}'s {} could be taken", mebibytes(bytes), gpu().label,
                               mebibytes(gpu().memory_bytes));
    const auto* device = nvml_device_of(gpu(), host());
    const auto minor = device == nullptr ? -1 : device->minor.value_or(-1);
    for (const auto& holder : find_occupants(situation().paths, {minor}).holders) {
      if (holder.uses_cuda && !is_service(holder)) message += "; " + describe(holder) + " holds it";
    }
    return finding("runtime.device-busy", message).on(gpu());
  }

  std::uint64_t mismatched_ = 0;
};

CheckSpec memory_at(Level level) {
  return {.stage = Stage::memory,
          .scope = Scope::gpu,
          .work = Work::on_gpus,
          .modes = Modes::host,
          .level = level,
          .timeout = 120};
}

// All is written before any is read, which no cache can serve. Every bit is tried both ways, and no two words
// are alike, so two addresses that share a cell cannot both be right.
GPUVET_CHECK_F(Memory, memory, addresses, memory_at(Level::standard)) {
  test([&] {
    for (const Pattern pattern : {unique(), unique().complement()}) {
      write(pattern);
      verify(pattern);
    }
  });
}

// One bit of each byte differs from the rest, so that a data line that follows its neighbours shows.
GPUVET_CHECK_F(Memory, memory, walking_bits, memory_at(Level::long_)) {
  test([&] {
    Pattern held;
    for (unsigned step = 0; step < 16; ++step) {
      const Pattern next{Pattern::constant, std::uint64_t{0x0101010101010101} << (step / 2),
                         step % 2 == 0 ? 0 : UINT64_MAX};
      judge(memory_->sweep(std::exchange(held, next), next));
    }
    verify(held);
  });
}

// Each word is inverted while its neighbours still hold the old value, from below and then from above.
GPUVET_CHECK_F(Memory, memory, moving_inversions, memory_at(Level::long_)) {
  test([&] {
    for (const Pattern pattern : {Pattern{Pattern::constant, 0}, Pattern{Pattern::constant, seed()}}) {
      write(pattern);
      judge(memory_->sweep(pattern, pattern.complement()));
      judge(memory_->sweep(pattern.complement(), pattern, true));
      verify(pattern);
    }
  });
}

// Reads and writes at full speed, turning the bus around all the time. An error is carried along to the end.
GPUVET_CHECK_F(Memory, memory, block_moves, memory_at(Level::long_)) {
  test([&] {
    for (const Pattern pattern : {unique(), unique().complement()}) {
      write(pattern);
      memory_->move_blocks();
      judge(memory_->sweep(pattern, {}, false, 1));
    }
  });
}

GPUVET_CHECK_F(Memory, memory, retention, memory_at(Level::long_)) {
  test([&] {
    for (const Pattern pattern : {unique(), unique().complement()}) {
      write(pattern);
      std::this_thread::sleep_for(
          std::chrono::duration<double>{std::min(seconds_of_retention, timeout() / 12)});
      verify(pattern);
    }
  });
}

}  // namespace
}  // namespace gpuvet
