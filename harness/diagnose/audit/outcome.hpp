// What the audit's checks are written against.
#pragma once

#include <fmt/format.h>

#include <array>

#include "harness/model/catalogue.hpp"
#include "harness/model/report.hpp"

namespace gpuvet {

/// {24, 11, 5}. A part that was not given is 99: the last release of that line.
using Release = std::array<int, 3>;

class AuditOutcome {
 public:
  explicit AuditOutcome(std::string name) : result_{.name = std::move(name), .status = Status::pass} {}

  void fail(const Finding& found) {
    if (result_.status != Status::fail) settle(Status::fail, found.message);
    result_.findings.push_back(found);
  }

  void warn(Finding found) {
    found.severity = Severity::warning;
    note(found.message);
    result_.findings.push_back(found);
  }

  void cannot_tell(const std::string& reason) {
    if (!is_problem(result_.status)) settle(Status::inconclusive, reason);
  }

  void skip(const std::string& reason) {
    if (result_.status == Status::pass && result_.findings.empty()) settle(Status::skip, reason);
  }

  /// The first one stands.
  void note(const std::string& observation) {
    if (result_.reason.empty()) result_.reason = observation;
  }

  [[nodiscard]] const CheckResult& result() const { return result_; }

 private:
  void settle(Status status, const std::string& reason) {
    result_.status = status;
    result_.reason = reason;
  }

  CheckResult result_;
};

}  // namespace gpuvet
