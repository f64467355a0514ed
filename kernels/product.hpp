// Checks a large matrix product that a library has computed. Its operands repeat, so a small table holds
// every answer.
#pragma once

#include "kernels/sweep.hpp"

namespace gpuvet::kernels {

/// After this many rows and columns the answers repeat. Neither divides the size of a tile.
inline constexpr std::uint32_t distinct_rows = 68;
inline constexpr std::uint32_t distinct_columns = 61;
inline constexpr std::uint32_t floats_per_wide = 4;

/// Compares every element, and then spoils it, so that a product that is left out cannot pass.
struct CheckProduct {
  static constexpr const char* name = "check_product";
  /// Both hold FP32 numbers, stored by columns.
  Wide* product;
  const Wide* answers;
  /// The product is square, and each of its columns holds 2 to this power wides.
  std::uint32_t column_bits;
  Tally* tally;
};

}  // namespace gpuvet::kernels
