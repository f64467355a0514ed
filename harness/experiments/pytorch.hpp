#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/base/clock.hpp"

namespace gpuvet {

struct PyTorchView {
  bool installed = false;
  /// Empty if it would not import.
  std::string version;
  /// The CUDA that it was built for; empty for a build without.
  std::string cuda;
  /// One for each device, without a prefix. Empty strings where PyTorch is too old to tell.
  std::vector<std::string> uuids;
  std::string error;
};

/// Asks the Python on PATH. Throws std::runtime_error if that gives no answer.
PyTorchView ask_pytorch(Deadline deadline);

}  // namespace gpuvet
