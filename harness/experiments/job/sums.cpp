#include "harness/experiments/job/sums.hpp"

#include <bit>
#include <cstring>

#include "kernels/arguments.hpp"

namespace gpuvet {
namespace {

static_assert(std::endian::native == std::endian::little, "elements are the low bytes of a 64-bit word");

std::uint64_t addend_mask(const Sum& sum) {
  return ((std::uint64_t{1} << sum.type.exact_bits) / std::bit_ceil(static_cast<unsigned>(sum.ranks))) - 1;
}

/// One hash serves all ranks, which keeps checking an element cheap.
std::uint64_t addend(std::uint64_t hash, int rank, std::uint64_t mask) {
  return 1 + ((hash + (static_cast<std::uint64_t>(rank) * (std::rotr(hash, 32) | 1U))) & mask);
}

}  // namespace

std::uint64_t encode_exactly(const SumType& type, std::uint64_t number) {
  if (type.exponent_bias == 0) return number;
  const unsigned mantissa_bits = type.exact_bits - 1;
  const auto exponent = static_cast<unsigned>(std::bit_width(number)) - 1;
  const std::uint64_t mantissa =
      ((number << mantissa_bits) >> exponent) - (std::uint64_t{1} << mantissa_bits);
  return (std::uint64_t{exponent + type.exponent_bias} << mantissa_bits) | mantissa;
}

std::vector<std::byte> Sum::input_of(int rank) const {
  const auto mask = addend_mask(*this);
  // Each element is written as a whole word; the next one overwrites the excess.
  std::vector<std::byte> input((count * type.bytes) + sizeof(std::uint64_t));
  for (std::size_t i = 0; i < count; ++i) {
    const auto bits = encode_exactly(type, addend(kernels::pattern_word(seed, i), rank, mask));
    std::memcpy(&input[i * type.bytes], &bits, sizeof bits);
  }
  input.resize(count * type.bytes);
  return input;
}

Comparison Sum::check(std::span<const std::byte> output) const {
  const auto mask = addend_mask(*this);
  Comparison comparison{.count = count};
  for (std::size_t i = 0; i < count; ++i) {
    const auto hash = kernels::pattern_word(seed, i);
    std::uint64_t total = 0;
    for (int rank = 0; rank < ranks; ++rank) total += addend(hash, rank, mask);
    std::uint64_t found = 0;
    std::memcpy(&found, &output[i * type.bytes], type.bytes);
    comparison.compare(i, encode_exactly(type, total), found);
  }
  return comparison;
}

}  // namespace gpuvet
