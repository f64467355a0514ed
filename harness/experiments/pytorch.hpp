// Asks this environment's PyTorch which GPUs it sees.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/base/clock.hpp"
#include "harness/model/pytorch.hpp"

namespace gpuvet {

/// Asks the Python on PATH. Throws std::runtime_error if that gives no answer.
PyTorchView ask_pytorch(Deadline deadline);

}  // namespace gpuvet
