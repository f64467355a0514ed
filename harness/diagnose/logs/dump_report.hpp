// Turns judged dumps into a part of the report of `explain`.
#pragma once

#include <set>

#include "harness/diagnose/logs/matches.hpp"
#include "harness/model/report.hpp"
#include "harness/model/site_rules.hpp"
#include "harness/observe/dump.hpp"

namespace gpuvet {

/// What `explain` makes of the dumps in its files.
class DumpReport {
 public:
  explicit DumpReport(const SiteRules& rules) : rules_{rules} {}

  /// `order` places its findings among those of the logs' lines.
  void add(const Dump& dump, const std::string& file, std::uint64_t order);

  [[nodiscard]] bool is_empty() const { return checks_.empty(); }
  [[nodiscard]] std::vector<LogMatch> matches() const;
  /// Adds the checks, and the GPUs or the list of nodes.
  void fill_in(Report& report) const;

 private:
  [[nodiscard]] CheckResult judge(const Dump& dump, const std::string& contents) const;

  const SiteRules& rules_;
  std::vector<CheckResult> checks_;
  std::vector<LogMatch> matches_;
  std::map<std::string, ListedNode> nodes_;
  std::set<std::string> places_of_ibstat_;
  /// By the GPUs' UUIDs, or the adapters' GUIDs.
  std::map<std::vector<std::string>, std::string> places_;
  std::vector<Gpu> last_gpus_;
  std::string last_driver_;
  bool is_labelled_ = false;
  bool has_smi_dump_ = false;
  bool is_simulated_ = false;
};

}  // namespace gpuvet
