// One pass over memory, which checks one pattern, writes another, or does both word by word.
#pragma once

#include "kernels/arguments.hpp"

namespace gpuvet::kernels {

struct Pattern {
  enum Kind : std::uint32_t { none, unique, constant };

  Kind kind = none;
  /// The seed of a unique pattern, or the constant.
  std::uint64_t value = 0;
  std::uint64_t flip = 0;

  [[nodiscard]] GPUVET_SHARED constexpr Wide at(std::uint64_t index) const {
    const Wide plain = kind == unique ? pattern_at(value, index) : Wide{value, value};
    return {plain.low ^ flip, plain.high ^ flip};
  }
  [[nodiscard]] constexpr Pattern complement() const { return {kind, value, ~flip}; }
};

/// In 64-bit words. The example is kept as it was read, since a second read may give something else.
struct SweepTally {
  std::uint64_t checked = 0;
  std::uint64_t mismatched = 0;
  std::uint64_t index = 0;
  std::uint64_t expected = 0;
  std::uint64_t actual = 0;
};

struct Sweep {
  static constexpr const char* name = "sweep";
  Wide* data;
  std::uint64_t count;
  /// The pattern's index for the first of `data`.
  std::uint64_t first;
  /// How far down the expected data has been moved since it was written.
  std::uint64_t moved_by;
  Pattern expected;
  Pattern written;
  bool descends;
  SweepTally* tally;
};

}  // namespace gpuvet::kernels
