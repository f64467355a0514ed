#pragma once

#include <nccl.h>

#include <cstddef>

namespace gpuvet::simulator {

/// Arithmetic in one of NCCL's types, rounding after each addition as a ring does.
struct Arithmetic {
  std::size_t element_bytes = 0;
  void (*add)(std::byte* totals, const std::byte* addends, std::size_t count) = nullptr;
};

/// `add` is null for a type that the simulator lacks.
Arithmetic arithmetic_of(ncclDataType_t type);

}  // namespace gpuvet::simulator
