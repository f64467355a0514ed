// What a judge returns. A judge is a pure function of snapshots or measurements, so a live run, a hook and a
// saved dump all get their verdict from the same code.
#pragma once

#include <string>

#include "harness/model/report.hpp"
#include "harness/model/snapshot.hpp"

namespace gpuvet {

/// It starts as a pass. A failure outranks a doubt, and a doubt outranks a skip.
class Judgement {
 public:
  /// What was seen, for the reason of a pass.
  Judgement& note(const std::string& observation);
  Judgement& measure(Measurement measurement);
  Judgement& warn(Finding found);
  Judgement& fail(const Finding& found) { return report(Setback::failure(found)); }
  Judgement& cannot_tell(const std::string& reason) { return report(Setback::doubt(reason)); }
  Judgement& report(const Setback& setback);
  Judgement& skip(const std::string& reason);

  /// Whether a reading has a value. If asking for it went wrong, that is a failure or a doubt. One that is
  /// not supported changes nothing.
  bool can_use(const Reading& reading, const std::string& what, const Gpu& gpu);
  /// The same for a reading without which there is nothing to judge: one that is not supported gives a skip.
  bool require(const Reading& reading, const std::string& what, const Gpu& gpu);

  [[nodiscard]] const CheckResult& result() const { return result_; }

 private:
  CheckResult result_{.status = Status::pass};
};

}  // namespace gpuvet
