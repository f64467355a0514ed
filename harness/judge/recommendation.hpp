#pragma once

#include "harness/model/report.hpp"
#include "harness/platform/containers/container.hpp"

namespace gpuvet {

/// The GPU flag under which the container started and nothing failed or stayed open; --nvccli if both
/// qualify.
std::optional<Recommendation> recommend_flag(const Container& container,
                                             const std::vector<CheckResult>& checks);

}  // namespace gpuvet
