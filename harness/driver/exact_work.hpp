#pragma once

#include <map>

#include "harness/driver/device.hpp"
#include "kernels/exact.hpp"

namespace gpuvet {

/// One lane's checksum, worked out in whole numbers.
std::uint64_t exact_answer(kernels::Arithmetic kind, std::uint64_t seed, std::uint64_t lane,
                           std::uint64_t steps);

/// By id, each SM that took part. Launches again, a few times, while an SM has had no work.
std::map<int, kernels::SmTally> compute_on_every_sm(const Device& device, kernels::Arithmetic kind,
                                                    std::uint64_t seed, std::uint64_t steps);

}  // namespace gpuvet
