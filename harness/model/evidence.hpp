// Quotes lines of a program's output as evidence.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "harness/base/text.hpp"
#include "harness/model/finding.hpp"

namespace gpuvet {

/// The first line of `text` that holds one of the phrases. `source` names the text in the evidence.
inline std::optional<Evidence> quote_line(const std::string& source, std::string_view text,
                                          std::initializer_list<std::string_view> phrases) {
  for (int number = 1; const auto& line : split(text, '\n')) {
    for (const auto phrase : phrases) {
      if (contains(line, phrase)) return Evidence{.file = source, .line = number, .text = trim(line)};
    }
    ++number;
  }
  return std::nullopt;
}

inline std::optional<Evidence> quote_last_line(const std::string& source, std::string_view text) {
  const auto lines = split(text, '\n');
  for (auto number = lines.size(); number > 0; --number) {
    auto line = trim(lines[number - 1]);
    if (!line.empty()) return Evidence{.file = source, .line = static_cast<int>(number), .text = line};
  }
  return std::nullopt;
}

/// ": " and the last line of a program's output, to end a sentence about it; empty if it printed nothing.
inline std::string last_line_suffix(std::string_view output) {
  const auto line = quote_last_line("", output);
  return line ? ": " + line->text : "";
}

}  // namespace gpuvet
