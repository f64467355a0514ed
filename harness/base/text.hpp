// Small functions for text.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpuvet {

/// Keeps empty fields: "a,,b" has three, and "" has one.
std::vector<std::string> split(std::string_view text, char separator);
std::string trim(std::string_view text);
std::string to_lower(std::string_view text);
/// People write "Compute-Capability" for compute_capability, and "No_Device" for no-device.
std::string spelled_with(char separator, std::string_view name);
bool contains(std::string_view text, std::string_view part);

std::string_view without_bom(std::string_view text);
/// They have a NUL byte, or start with the BOM of UTF-16.
bool is_binary_or_utf16(std::string_view bytes);

/// The trimmed rest of the first line that starts with `key`, as in the files under /proc.
std::optional<std::string> value_after(std::string_view text, std::string_view key);

/// The whole of `text` as a number, or nothing.
template <typename Number>
std::optional<Number> parse_integer(std::string_view text, int base = 10) {
  Number number{};
  const char* const end = std::to_address(text.end());
  const auto [stop, error] = std::from_chars(std::to_address(text.begin()), end, number, base);
  return error == std::errc{} && stop == end ? std::optional{number} : std::nullopt;
}

/// The whole of `text` as a finite number, or nothing.
std::optional<double> parse_decimal(std::string_view text);

/// "1 GPU", "8 GPUs".
std::string counted(std::size_t count, std::string_view noun);
std::string mebibytes(std::uint64_t bytes);

/// Valid UTF-8 on one line, free of anything that XML forbids or a terminal would obey.
std::string printable(std::string_view bytes);

/// A command line that a POSIX shell reads back as exactly these words.
std::string shell_line(const std::vector<std::string>& words);

}  // namespace gpuvet
