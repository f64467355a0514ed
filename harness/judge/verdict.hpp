// From the checks' results to the verdict of a run and its exit status.
#pragma once

#include <string>
#include <vector>

#include "harness/model/report.hpp"

namespace gpuvet {

inline constexpr int exit_bad_usage = 2;
inline constexpr int exit_inconclusive = 3;

/// The findings of all checks, which must be in the order in which they ran: lower layers first. One cause
/// seen in several checks or modes becomes one finding, and errors precede warnings.
std::vector<Finding> root_cause_first(const std::vector<CheckResult>& checks);

/// Sets the report's findings, verdict and reason from its checks. A check that skipped although one of the
/// `required` globs names it becomes a failure.
void conclude(Report& report, const std::vector<std::string>& required);

/// Sets only the verdict and its reason.
void give_verdict(Report& report);

int exit_status_of(Status verdict, std::optional<int> interrupted_by = std::nullopt);

/// Corruption and speed have one. A link that is down, or a pair without access, is one fault seen from both
/// ends.
bool has_direction(const Finding& found);

/// Whether they name the same fault of the same part.
bool is_same_finding(const Finding& one, const Finding& other);

}  // namespace gpuvet
