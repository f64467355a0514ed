// A regular expression.
#pragma once

#include <re2/re2.h>

#include <string_view>

namespace gpuvet {

/// Bytes, not UTF-8, so that an invalid one is no obstacle; and any letter case.
inline RE2::Options pattern_options() {
  RE2::Options options{RE2::Latin1};
  options.set_case_sensitive(false);
  return options;
}

/// Matches anywhere in a line, in time linear in its length.
class Pattern {
 public:
  explicit Pattern(const std::string& text) : regex_{text, pattern_options()} {
    if (!regex_.ok()) throw std::logic_error{regex_.error()};
  }

  template <typename... Captures>
  bool in(std::string_view line, Captures*... captures) const {
    return RE2::PartialMatch(re2::StringPiece{line.data(), line.size()}, regex_, captures...);
  }

  [[nodiscard]] const RE2& regex() const { return regex_; }

 private:
  RE2 regex_;
};

}  // namespace gpuvet
