// What a PCIe link can carry.
#pragma once

#include <cstdint>

namespace gpuvet {

/// In GT/s, for each lane.
constexpr double pcie_transfers(std::uint64_t generation) {
  if (generation <= 2) return 2.5 * static_cast<double>(generation);
  return generation < 16 ? static_cast<double>(1U << generation) : 0;
}

/// In GB/s, one way, before the packets' headers. Generations 1 and 2 send ten bits for each byte.
constexpr double pcie_gbs(double transfers, double lanes) {
  return transfers * lanes / (transfers < 8 ? 10 : 8);
}

/// What the packets' headers leave of that.
inline constexpr double pcie_payload_share = 0.85;

}  // namespace gpuvet
