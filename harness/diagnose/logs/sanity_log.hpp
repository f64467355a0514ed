// Reads the log of the `sanity` job.
#pragma once

#include "harness/diagnose/logs/matches.hpp"
#include "harness/model/report.hpp"

namespace gpuvet {

/// Follows the log of the `sanity` job, whose sections are the layers.
class SanityLog {
 public:
  /// The line that starts one.
  static constexpr const char* pattern = "== scheduler$";

  void begin(const LogLine& line);
  [[nodiscard]] bool is_following(const LogLine& line) const { return line.order <= follows_until_; }
  void follow(const LogLine& line);
  void end_file() { follows_until_ = 0; }

  /// Four for each such log. A section that did not end is inconclusive.
  [[nodiscard]] const std::vector<CheckResult>& layers() const { return layers_; }
  [[nodiscard]] bool is_simulated() const { return is_simulated_; }

 private:
  std::vector<CheckResult> layers_;
  std::uint64_t follows_until_ = 0;
  bool is_simulated_ = false;
};

}  // namespace gpuvet
