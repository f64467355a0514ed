#include "harness/experiments/job/sums.hpp"
#include "harness/report/page.hpp"

#include <gtest/gtest.h>

#include <bit>

namespace gpuvet::test {
namespace {

/// Adds the ranks' inputs in the type itself, last rank first, with the toolkit's own conversions.
template <typename Element, typename Working>
std::vector<std::byte> add_up(const Sum& sum, int skipped_rank = -1) {
  std::vector<Element> totals(sum.count, static_cast<Element>(Working{}));
  for (int rank = sum.ranks - 1; rank >= 0; --rank) {
    const auto input = sum.input_of(rank);
    const auto* addends = reinterpret_cast<const Element*>(input.data());
    for (std::size_t i = 0; i < sum.count && rank != skipped_rank; ++i) {
      totals[i] = static_cast<Element>(static_cast<Working>(totals[i]) + static_cast<Working>(addends[i]));
    }
  }
  const auto bytes = std::as_bytes(std::span{totals});
  return {bytes.begin(), bytes.end()};
}

template <typename Element, typename Working = Element>
void expect_exact(const SumType& type, int most_ranks = 100'000) {
  for (const int ranks : {2, 3, 8, 16, 255, 256, 257, 2048, 2049, 100'000}) {
    EXPECT_EQ(holds_sum_of(type, ranks), ranks <= most_ranks) << type.name << " on " << ranks;
    if (ranks > most_ranks) continue;
    const Sum sum{type, ranks <= 16 ? 3001U : 11U, ranks, 99};
    auto output = add_up<Element, Working>(sum);
    EXPECT_EQ(sum.check(output).mismatched, 0) << type.name << " on " << ranks;
    EXPECT_EQ(sum.check(add_up<Element, Working>(sum, 1)).mismatched, sum.count)
        << "a missing rank must change every element";
    output.back() ^= std::byte{1};
    EXPECT_EQ(sum.check(output).mismatched, 1);
    EXPECT_EQ(sum.check(output).first_index, sum.count - 1);
  }
}

TEST(ExactSums, HoldInEveryTypeForAnyNumberOfRanks) {
  expect_exact<float>(sum_types[0]);
  expect_exact<__half, float>(sum_types[1], 2048);
  expect_exact<__nv_bfloat16, float>(sum_types[2], 256);
  expect_exact<std::int32_t>(sum_types[3]);
  expect_exact<std::int64_t>(sum_types[4]);
}

TEST(ExactSums, EncodeAsTheToolkitDoes) {
  for (unsigned number = 1; number <= 2048; ++number) {
    const auto value = static_cast<float>(number);
    EXPECT_EQ(encode_exactly(sum_types[0], number), std::bit_cast<std::uint32_t>(value));
    EXPECT_EQ(encode_exactly(sum_types[1], number), static_cast<__half_raw>(__float2half(value)).x);
  }
  EXPECT_EQ(encode_exactly(sum_types[2], 256), static_cast<__nv_bfloat16_raw>(__float2bfloat16(256)).x);
}

}  // namespace
}  // namespace gpuvet::test
