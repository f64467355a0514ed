// Reads the output of ibstat, also without its indentation or behind the labels of pdsh.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "harness/observe/dump.hpp"

namespace gpuvet {

struct IbstatLine {
  /// What stands before ibstat's own text.
  std::string prefix;
  /// In lower case. "ca" and "port" for the two kinds of heading.
  std::string key;
  std::string value;
};

/// Nothing for a line that ibstat does not print.
std::optional<IbstatLine> ibstat_line(std::string_view line);

Dump parse_ibstat(const std::string& text);

}  // namespace gpuvet
