// Properties of the kernels' sources, built for the host.
#include <gmock/gmock.h>

#include <map>
#include <random>
#include <set>

#include "harness/driver/exact_work.hpp"
#include "simulator/cuda/host_intrinsics.hpp"
// After the intrinsics, which it builds on.
#include "kernels/kernels.cu"

namespace gpuvet::kernels {
namespace {

/// Keeps only the words that were touched, so that a buffer can be of any size.
class SparseMemory : public HostMemory {
 public:
  Wide load(const Wide* address) override { return words[address]; }
  void store(Wide* address, Wide value) override { words[address] = value; }
  void check(const std::uint64_t* /*address*/) override {}

  /// Runs the threads from `first` to `last` of a grid, three to an SM.
  template <typename Arguments>
  void run(void (*kernel)(Arguments), const Arguments& arguments, std::uint64_t threads,
           std::uint64_t first = 0, std::uint64_t last = UINT64_MAX) {
    for (auto index = first; index < threads && index <= last; ++index) {
      host_thread = {.index = index,
                     .count = threads,
                     .memory = this,
                     .sm = index / 3,
                     .miscomputes = index / 3 == bad_sm};
      kernel(arguments);
    }
  }

  std::map<const Wide*, Wide> words;
  std::uint64_t bad_sm = UINT64_MAX;
};

Wide* const nowhere = reinterpret_cast<Wide*>(std::uintptr_t{1} << 44U);  // NOLINT(performance-no-int-to-ptr)

TEST(Kernels, ASweepCoversExactlyItsWordsAndFindsAnyOneBit) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937_64 random{seed};
    const auto count = (random() % 300) | 1U;
    const auto threads = 1 + (random() % 70);
    const auto first = random() % (std::uint64_t{1} << 36U);
    const Pattern pattern{Pattern::unique, random(), seed % 2 == 0 ? 0 : UINT64_MAX};
    SparseMemory memory;
    SweepTally tally;
    memory.run(sweep, {nowhere, count, first, 0, {}, pattern, seed % 3 == 0, &tally}, threads);
    ASSERT_EQ(memory.words.size(), count);
    ASSERT_EQ(memory.words.begin()->first, nowhere);
    ASSERT_EQ(memory.words.rbegin()->first, nowhere + count - 1);

    const auto place = std::array<std::uint64_t, 3>{0, count - 1, random() % count}.at(random() % 3);
    const auto half = random() % 2;
    const auto bit = std::uint64_t{1} << (random() % 64);
    auto& word = half == 0 ? memory.words[nowhere + place].low : memory.words[nowhere + place].high;
    const auto spoiled = word ^= bit;
    memory.run(sweep, {nowhere, count, first, 0, pattern, pattern.complement(), seed % 5 == 0, &tally},
               threads + 1);
    EXPECT_EQ(tally.checked, 2 * count);
    EXPECT_EQ(tally.mismatched, 1);
    EXPECT_EQ(tally.index, (2 * (first + place)) + half);
    EXPECT_EQ(tally.actual, spoiled);
    EXPECT_EQ(tally.expected, spoiled ^ bit);
  }
}

TEST(Kernels, IndicesPastFourGibibytesNeitherWrapNorRepeatThePattern) {
  // One thread of a huge grid, which lands on every multiple of 4 GiB up to 128 GiB.
  constexpr std::uint64_t stride = std::uint64_t{1} << 28U;
  for (const bool descends : {false, true}) {
    SparseMemory memory;
    SweepTally tally;
    memory.run(sweep, {nowhere, (32 * stride) + 1, 0, 0, {}, {Pattern::unique, 7}, descends, &tally}, stride,
               0, 0);
    std::set<std::uint64_t> values;
    for (const auto& [address, value] : memory.words) values.insert({value.low, value.high});
    EXPECT_EQ(values.size(), 2 * 33);
    EXPECT_EQ(memory.words.rbegin()->first, nowhere + (32 * stride));
  }
}

TEST(Kernels, FloatingPointGivesTheWholeNumbersAnswerAndABadSmIsNamed) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    const auto kind = static_cast<Arithmetic>(seed % 3);
    const std::uint64_t steps = 1 + (std::uint64_t{6} * seed);
    SparseMemory memory;
    memory.bad_sm = seed;
    for (std::uint64_t lane = 0; lane < exact_lanes; ++lane)
      memory.words[nowhere + lane].low = exact_answer(kind, seed, lane, steps);
    std::vector<SmTally> tallies(most_multiprocessors);
    memory.run(compute_exactly, {kind, seed, steps, nowhere, tallies.data()}, 303);
    for (std::uint64_t sm = 0; sm < 101; ++sm) {
      EXPECT_EQ(tallies[sm].threads, 3);
      EXPECT_EQ(tallies[sm].wrong, sm == seed ? 3 : 0) << "SM " << sm << ", seed " << seed;
    }
  }
}

}  // namespace
}  // namespace gpuvet::kernels
