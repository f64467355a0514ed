#include "harness/base/text.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <nlohmann/json.hpp>

namespace gpuvet {
namespace {

/// How many bytes at the start of valid UTF-8 form a control character or a noncharacter.
std::size_t unprintable_prefix(std::string_view text) {
  const auto byte = [&](std::size_t index) { return static_cast<unsigned char>(text[index]); };
  if (byte(0) < 0x20 || byte(0) == 0x7f) return 1;
  if (byte(0) == 0xc2 && byte(1) < 0xa0) return 2;
  return text.starts_with("\uFFFE") || text.starts_with("\uFFFF") ? 3 : 0;
}

std::string shell_word(const std::string& word) {
  const auto plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view{"_-+=:,./@"}.find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, plain)) return word;
  return fmt::format("'{}'", fmt::join(split(word, '\''), "'\\''"));
}

}  // namespace

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> fields;
  for (;;) {
    const auto end = text.find(separator);
    fields.emplace_back(text.substr(0, end));
    if (end == std::string_view::npos) return fields;
    text.remove_prefix(end + 1);
  }
}

std::string trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  const auto first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) return {};
  return std::string{text.substr(first, text.find_last_not_of(blanks) - first + 1)};
}

std::string to_lower(std::string_view text) {
  std::string lower{text};
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

std::string spelled_with(char separator, std::string_view name) {
  auto text = to_lower(trim(name));
  std::ranges::replace_if(
      text, [](char letter) { return letter == '-' || letter == '_' || letter == ' '; }, separator);
  return text;
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

std::string_view without_bom(std::string_view text) {
  return text.substr(text.starts_with("\uFEFF") ? 3 : 0);
}

bool is_binary_or_utf16(std::string_view bytes) {
  return bytes.find('\0') != std::string_view::npos || bytes.starts_with("\xff\xfe") ||
         bytes.starts_with("\xfe\xff");
}

std::optional<std::string> value_after(std::string_view text, std::string_view key) {
  for (const auto& line : split(text, '\n')) {
    if (line.starts_with(key)) return trim(line.substr(key.size()));
  }
  return std::nullopt;
}

std::optional<double> parse_decimal(std::string_view text) {
  double number = 0;
  const char* const end = std::to_address(text.end());
  const auto [stop, error] = std::from_chars(std::to_address(text.begin()), end, number);
  return error == std::errc{} && stop == end && std::isfinite(number) ? std::optional{number} : std::nullopt;
}

std::string counted(std::size_t count, std::string_view noun) {
  if (count == 1) return fmt::format("1 {}", noun);
  return fmt::format("{} {}{}", count, noun, noun.ends_with('s') ? "es" : "s");
}

std::string mebibytes(std::uint64_t bytes) { return fmt::format("{} MiB", (bytes + (1U << 19U)) >> 20U); }

std::string printable(std::string_view bytes) {
  using nlohmann::json;
  const auto text =
      json::parse(json(bytes).dump(-1, ' ', false, json::error_handler_t::replace)).get<std::string>();
  std::string clean;
  for (std::string_view rest = text; !rest.empty();) {
    const auto length = unprintable_prefix(rest);
    clean += length == 0 ? rest.front() : ' ';
    rest.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return clean;
}

std::string shell_line(const std::vector<std::string>& words) {
  std::vector<std::string> quoted;
  std::ranges::transform(words, std::back_inserter(quoted), shell_word);
  return fmt::to_string(fmt::join(quoted, " "));
}

}  // namespace gpuvet
