// Measures how many more files and threads this process may have.
#pragma once

#include "harness/model/snapshot.hpp"

namespace gpuvet {

/// Counts no further than ample_headroom.
Headroom measure_headroom();

}  // namespace gpuvet
