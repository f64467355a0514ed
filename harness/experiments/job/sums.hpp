// All-reduce inputs whose sum is exact in any order of addition: whole numbers from 1 up, small enough that
// the total fits the type's mantissa. No addend is 0, so a rank that drops out changes every element.
#pragma once

#include <nccl.h>

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "harness/experiments/exercises.hpp"

namespace gpuvet {

struct SumType {
  const char* name;
  ncclDataType_t nccl;
  std::size_t bytes;
  /// Every whole number up to 2 to this power is exact.
  unsigned exact_bits;
  /// 0 for an integer type.
  unsigned exponent_bias;
};

inline constexpr std::array sum_types{
    SumType{"float", ncclFloat32, 4, 24, 127},    SumType{"half", ncclFloat16, 2, 11, 15},
    SumType{"bfloat16", ncclBfloat16, 2, 8, 127}, SumType{"int32", ncclInt32, 4, 30, 0},
    SumType{"int64", ncclInt64, 8, 62, 0},
};

/// Each rank adds at least 1, so a type cannot hold the sum of more ranks than it has exact numbers.
constexpr bool holds_sum_of(const SumType& type, int ranks) {
  return static_cast<std::uint64_t>(ranks) <= (std::uint64_t{1} << type.exact_bits);
}

/// The type's bits for a positive whole number that it holds exactly.
std::uint64_t encode_exactly(const SumType& type, std::uint64_t number);

/// The type must hold the sum of this many ranks.
struct Sum {
  SumType type;
  std::size_t count;
  int ranks;
  std::uint64_t seed;

  [[nodiscard]] std::vector<std::byte> input_of(int rank) const;
  [[nodiscard]] Comparison check(std::span<const std::byte> output) const;
};

}  // namespace gpuvet
