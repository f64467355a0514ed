// One report for several runs of the same checks, to catch a fault that comes and goes.
#pragma once
#include <vector>
#include "harness/model/report.hpp"

namespace gpuvet {

class RepeatedRuns {
 public:
  void add(const Report& run);
  /// Each check has its worst result, so one failure fails. There must have been a run.
  [[nodiscard]] Report report() const;

 private:
  struct WorstResult {
    /// The first run that gave it, from 1.
    int first_run = 0;
    int count = 0;
  };

  void add_check(const CheckResult& check);

  Report all_;
  /// For each check of all_.
  std::vector<WorstResult> worst_;
  int runs_ = 0;
};

}  // namespace gpuvet
