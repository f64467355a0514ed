#include "harness/diagnose/logs/nccl_findings.hpp"

#include <map>

#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/diagnose/logs/pattern_filter.hpp"
#include "harness/diagnose/logs/rules.hpp"

namespace gpuvet {
namespace {

/// For each weight, in the order of the log, with each code once.
std::map<Weight, std::vector<Finding>> findings_by_weight(const std::string& log) {
  static Sieve sieve{each(log_rules(), &LogRule::pattern)};
  std::map<Weight, std::vector<Finding>> findings;
  for (int number = 0; const auto& line : split(log, '\n')) {
    ++number;
    const auto* index = find_by(sieve.candidates(line), true,
                                [&](int one) { return RE2::PartialMatch(line, sieve.regex(one)); });
    if (index == nullptr) continue;
    const auto& rule = log_rules().at(static_cast<std::size_t>(*index));
    // Our own kernels and NCCL's are sound, so such a fault is not the application's.
    if (!rule.finding || rule.finding->code == "runtime.application-fault") continue;
    if (auto& known = findings[rule.weight]; !has(known, rule.finding->code, &Finding::code))
      known.emplace_back(*rule.finding).quoting({"NCCL log", number, trim(line)});
  }
  return findings;
}

}  // namespace

std::optional<Finding> diagnose_nccl_log(const std::string& log) {
  auto findings = findings_by_weight(log);
  for (const Weight weight : {Weight::root, Weight::cause}) {
    if (!findings[weight].empty()) return findings[weight].front();
  }
  return std::nullopt;
}

std::vector<Finding> warnings_in_nccl_log(const std::string& log) {
  return findings_by_weight(log)[Weight::warning];
}

}  // namespace gpuvet
