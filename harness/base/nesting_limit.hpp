// Refuses JSON that is nested too deeply.
#pragma once

#include <string>

#include "harness/base/usage_error.hpp"

namespace gpuvet {

/// A callback for nlohmann_json's parse(), which has no limit of its own. `subject` starts the complaint.
inline auto nesting_limit(int deepest, const std::string& subject) {
  return [=](int depth, auto /*event*/, const auto& /*value*/) {
    if (depth > deepest)
      throw UsageError{subject + " is nested more than " + std::to_string(deepest) + " deep"};
    return true;
  };
}

}  // namespace gpuvet
