// Reads the log of one of our own ranks with the rules of `explain`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/model/finding.hpp"

namespace gpuvet {

/// The cause behind a failed NCCL call, where the log names it.
std::optional<Finding> diagnose_nccl_log(const std::string& log);

/// What NCCL gave up and went on without.
std::vector<Finding> warnings_in_nccl_log(const std::string& log);

}  // namespace gpuvet
