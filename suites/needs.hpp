// Lists of checks that several others need.
#pragma once
#include <string>
#include <vector>
#include "harness/base/ranges.hpp"

namespace gpuvet {

/// Not the speeds: slow memory is no reason to doubt a result.
inline const std::vector<std::string> memory_tests{"memory.addresses", "memory.walking_bits",
                                                   "memory.moving_inversions", "memory.block_moves",
                                                   "memory.retention"};

/// With the memory tests that these need, they show that a wrong value is the fault of a link. Tensor cores
/// play no part there.
inline const std::vector<std::string> arithmetic_tests{"compute.integer", "compute.fp32", "compute.fp64"};

inline std::vector<std::string> arithmetic_tests_and(std::vector<std::string> more) {
  append(more, arithmetic_tests);
  return more;
}

}  // namespace gpuvet
