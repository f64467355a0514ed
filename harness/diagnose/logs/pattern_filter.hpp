// A fast first filter for the rules' patterns.
#pragma once

#include <re2/filtered_re2.h>

#include <array>
#include <bitset>
#include <map>

#include "harness/base/pattern.hpp"

namespace gpuvet {

/// Tells which of many patterns a line could match, by the plain phrases that RE2 finds each of them to need.
/// It looks at every third byte only, which makes it several times faster than one automaton for all.
class PatternFilter {
 public:
  /// Throws std::logic_error for a pattern that can match without 8 plain characters in a row.
  explicit PatternFilter(const std::vector<std::string>& patterns);

  /// In rising order. Valid until the next call.
  const std::vector<int>& candidates(std::string_view line);
  [[nodiscard]] const RE2& regex(int index) const { return filter_.GetRE2(index); }

 private:
  /// Six bytes of a phrase, which start `offset` bytes into it.
  struct Piece {
    std::uint64_t bytes;
    int phrase;
    std::size_t offset;
  };

  void confirm(std::string_view line, std::size_t at);

  re2::FilteredRE2 filter_;
  std::vector<std::string> phrases_;
  std::bitset<std::size_t{1} << 17U> hashes_;
  std::array<std::vector<Piece>, 4096> pieces_;
  std::vector<int> found_;
  std::map<std::vector<int>, std::vector<int>> known_;
};

}  // namespace gpuvet
