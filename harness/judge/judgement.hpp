// What a judge returns. A judge is a pure function of snapshots or measurements, so a live run, a hook and a
// saved dump all get their verdict from the same code.
#pragma once

#include <string>

#include "harness/model/report.hpp"
#include "harness/model/snapshot.hpp"

namespace gpuvet {

/// For the messages of a judge that compares two snapshots.
inline constexpr std::string_view during_the_run = "during the run";

/// For a result of NVML for which is_fatal_result() holds.
Finding fatal_result_finding(int result, const std::string& message);

/// It starts as a pass. A failure outranks "inconclusive", which outranks a skip.
class [[nodiscard]] Judgement {
 public:
  /// What was seen, for the reason of a pass.
  Judgement& note(const std::string& observation);
  Judgement& measure(Measurement measurement);
  Judgement& plot(const std::vector<LoadPoint>& timeline);
  Judgement& warn(Finding found);
  Judgement& fail(const Finding& found) { return add_problem(Problem::failure(found)); }
  Judgement& cannot_tell(const std::string& reason) { return add_problem(Problem::inconclusive(reason)); }
  Judgement& add_problem(const Problem& problem);
  Judgement& skip(const std::string& reason);
  /// Takes over the status, findings and measurements of another.
  Judgement& add(const Judgement& other);
  /// The same for a part of the verdict that need not apply.
  Judgement& add_unless_skipped(const Judgement& other) {
    return other.result_.status == Status::skip ? *this : add(other);
  }

  /// Whether a reading has a value. If asking for it went wrong, that is a failure, or inconclusive. One that
  /// is not supported changes nothing.
  bool can_use(const Reading& reading, const std::string& what, const Gpu& gpu);
  /// The same for a reading without which there is nothing to judge: one that is not supported gives a skip.
  bool require(const Reading& reading, const std::string& what, const Gpu& gpu);

  [[nodiscard]] bool has_problem() const { return is_problem(result_.status); }
  [[nodiscard]] const CheckResult& result() const { return result_; }

 private:
  CheckResult result_{.status = Status::pass};
};

}  // namespace gpuvet
