// The files under rules/, read. The first of them says what the fields mean.
#pragma once

#include "harness/model/finding.hpp"

namespace gpuvet {

enum class Weight : std::uint8_t { root, cause, symptom, vague, echo, warning };

struct LogRule {
  std::string pattern;
  /// Nothing for a rule that clears a line.
  std::optional<Finding> finding;
  Weight weight = Weight::cause;
  std::string unless;
  std::vector<std::string> only_with;
  bool needs_wish_for_gpu = false;
  std::string source;
  std::vector<std::string> examples;
};

const std::vector<LogRule>& log_rules();

}  // namespace gpuvet
