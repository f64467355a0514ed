// What a judge says when a check does not pass.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/model/formatting.hpp"
#include "harness/model/gpu.hpp"

namespace gpuvet {

/// "waived until 2027-01-31 (RMA 4411)".
inline std::string describe_waiver(const Finding& found) {
  return "waived until " + found.waived_until + " (" + found.waived + ")";
}

/// Why something could not be done: a failure, or something that leaves the question open.
struct Problem {
  Status status = Status::fail;
  std::string reason;
  std::optional<Finding> finding;

  static Problem failure(const Finding& cause) { return {Status::fail, cause.message, cause}; }
  static Problem inconclusive(const Finding& cause) { return {Status::inconclusive, cause.message, cause}; }
  static Problem inconclusive(std::string reason) {
    return {Status::inconclusive, std::move(reason), std::nullopt};
  }
};

}  // namespace gpuvet
