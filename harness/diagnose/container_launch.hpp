// What a container runtime's output, or the dynamic loader's, says about a failed start.
#pragma once
#include <string>
#include "harness/model/finding.hpp"

namespace gpuvet {

/// Why the container did not start. `output` is that of a verbose start.
Finding diagnose_launch(Mode mode, const std::string& output);

/// Whether the loader refused a library because the C library is too old for it.
bool is_glibc_mismatch(const std::string& loader_message);

}  // namespace gpuvet
