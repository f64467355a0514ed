// Slurm's short form for lists: n[01-04,7],login.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpuvet {

/// Splits at commas that are outside brackets and parentheses. Empty entries are dropped.
std::vector<std::string> split_list(std::string_view text);

/// In the order written, each name once. Blanks separate as commas do. Throws UsageError.
std::vector<std::string> expand_hostlist(std::string_view hostlist);

std::string compress_hostlist(std::vector<std::string> names);

/// Puts n2 before n10.
bool precedes_by_number(const std::string& one, const std::string& other);

/// "0,2-3", sorted. Nothing for any other text.
std::optional<std::vector<int>> parse_indices(const std::string& text);

}  // namespace gpuvet
