#pragma once

#include "harness/model/snapshot.hpp"

namespace gpuvet {

/// What a job over eight GPUs and a container may need, with room to spare.
inline constexpr Headroom ample_headroom{.files = 256, .threads = 256};

/// Counts no further than ample_headroom.
Headroom measure_headroom();

}  // namespace gpuvet
