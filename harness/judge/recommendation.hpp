// Which container mode to recommend.
#pragma once
#include <map>
#include <optional>
#include <vector>
#include "harness/model/container.hpp"
#include "harness/model/report.hpp"

namespace gpuvet {

/// A mode qualifies if its container started and none of its checks failed or was inconclusive.
std::optional<Recommendation> recommend_mode(const std::map<Mode, Launch>& launches, bool is_minimal_image,
                                             const std::vector<CheckResult>& checks);

}  // namespace gpuvet
