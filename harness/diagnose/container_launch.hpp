// Reads what Apptainer, SingularityCE and the dynamic loader print when a container starts.
#pragma once

#include <string>

#include "harness/model/finding.hpp"

namespace gpuvet {

/// The GPU mechanism that the runtime's --debug output shows: nv, nvccli or none.
Mode mechanism_in(const std::string& debug_output);

/// Why the container did not start.
Finding diagnose_launch(const std::string& output);

/// Whether the loader refused a library because the C library is too old for it.
bool is_glibc_mismatch(const std::string& loader_message);

}  // namespace gpuvet
