// What the lines of logs have shown so far.
#pragma once

#include <map>
#include <set>

#include "harness/diagnose/logs/rules.hpp"

namespace gpuvet {

struct LogLine {
  const std::string& file;
  std::uint64_t number;
  /// Counted through all files.
  std::uint64_t order;
  std::string_view text;

  /// A long line is cut to the part around `focus`.
  [[nodiscard]] Evidence quote(std::size_t focus = 0) const;
};

/// One finding about one part, however many lines showed it.
struct LogMatch {
  Finding finding;
  Weight weight = Weight::cause;
  /// Null unless one of the rules has made it.
  const LogRule* rule = nullptr;
  std::uint64_t first_order = 0;
  std::uint64_t last_order = 0;
  std::set<int> ranks;
};

class LogMatches {
 public:
  /// The line gives the node, unless the finding has one, and the rank.
  void add(Finding found, Weight weight, const LogLine& line, std::size_t focus = 0,
           const LogRule* rule = nullptr);

  [[nodiscard]] std::vector<LogMatch> all() const;

 private:
  std::map<std::array<std::string, 4>, LogMatch> by_subject_;
};

}  // namespace gpuvet
