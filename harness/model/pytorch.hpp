// What PyTorch says of itself and of the GPUs.
#pragma once
#include <string>
#include <vector>
#include "harness/base/version.hpp"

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

}  // namespace gpuvet
