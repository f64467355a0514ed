// Chooses which NCCL to load.
#pragma once

#include <optional>
#include <string>

#include "harness/platform/library.hpp"

namespace gpuvet {

/// The NCCL that a job would use here: the loader's, else the one in the Python environment on PATH. If there
/// is none, or it predates the non-blocking communicators of 2.14, `ours` serves. Throws LibraryError for a
/// library that is there but does not load.
std::optional<Library> find_nccl(const std::string& ours);

}  // namespace gpuvet
