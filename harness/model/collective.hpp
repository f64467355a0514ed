// The collectives of NCCL that gpuvet times.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "harness/model/formatting.hpp"

namespace gpuvet {

enum class Collective : std::uint8_t { all_reduce, all_gather, reduce_scatter, all_to_all };

inline constexpr std::array all_collectives{Collective::all_reduce, Collective::all_gather,
                                            Collective::reduce_scatter, Collective::all_to_all};

constexpr std::string_view format_as(Collective collective) {
  return std::array{"all_reduce", "all_gather", "reduce_scatter", "all_to_all"}.at(
      static_cast<std::size_t>(collective));
}

/// busbw over algbw, as nccl-tests defines it: the share of the data that each rank's link must carry.
constexpr double bus_factor(Collective collective, int ranks) {
  return (collective == Collective::all_reduce ? 2.0 : 1.0) * (ranks - 1) / ranks;
}

}  // namespace gpuvet
