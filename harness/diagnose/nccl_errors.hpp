// What NCCL's log says about a failed call.
#pragma once
#include <optional>
#include <string>
#include <vector>
#include "harness/model/finding.hpp"
#include "harness/model/work_error.hpp"

namespace gpuvet {

/// The cause of a failed NCCL call, if the log names it.
std::optional<Finding> diagnose_nccl_log(const std::string& log);

/// The features that NCCL could not use, and continued without.
std::vector<Finding> warnings_in_nccl_log(const std::string& log);

/// As judge_work_error, but it also reads NCCL's log.
Problem diagnose_work_error(const WorkError& error);

}  // namespace gpuvet
