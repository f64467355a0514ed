// Reads the output of a program that gpuvet has started, with the rules of `explain`.
#pragma once
#include <map>
#include <string>
#include <vector>
#include "harness/diagnose/logs/rules.hpp"
#include "harness/model/finding.hpp"

namespace gpuvet {

/// For each weight, in the order of the text, with each code once. `source` names the text in the evidence.
std::map<Weight, std::vector<Finding>> findings_by_weight(const std::string& source, const std::string& text);

}  // namespace gpuvet
