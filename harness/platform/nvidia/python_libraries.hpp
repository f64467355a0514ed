// Finds the NVIDIA libraries that came with Python packages.
#pragma once

#include <string>
#include <vector>

namespace gpuvet {

/// The copies of a library in the packages of the `python3` on PATH. PyTorch's wheels keep NVIDIA's libraries
/// there, off the library path. `file` is the path below `site-packages`.
std::vector<std::string> python_copies_of(const std::string& file);

}  // namespace gpuvet
