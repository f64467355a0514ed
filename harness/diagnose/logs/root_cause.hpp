// Finds the root cause among all that the logs have shown.
#pragma once

#include "harness/diagnose/logs/log_context.hpp"

namespace gpuvet {

/// The findings, root cause first. What only followed from it becomes its evidence, so as to blame no healthy
/// part.
std::vector<Finding> rank_causes(std::vector<LogMatch> matches, const LogContext& context);

}  // namespace gpuvet
