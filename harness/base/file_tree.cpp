#include "harness/base/file_tree.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "harness/base/text.hpp"
#include "harness/base/usage_error.hpp"

namespace gpuvet {

fs::path FileTree::locate(const fs::path& path) const {
  if (is_live()) return path;
  constexpr int most_links = 40;
  std::deque<fs::path> steps(path.begin(), path.end());
  fs::path place = "/";
  for (int links = 0; !steps.empty();) {
    const auto next = (place / steps.front()).lexically_normal();
    steps.pop_front();
    std::error_code no_link;
    const auto target = fs::read_symlink(root / next.relative_path(), no_link);
    if (no_link) place = next;
    if (!no_link && ++links > most_links)
      throw UsageError{fmt::format("{}: its links go round in a circle", path.string())};
    if (!no_link) steps.insert(steps.begin(), target.begin(), target.end());
  }
  return root / place.relative_path();
}

bool FileTree::may_have(const fs::path& path) const {
  // A link to nowhere counts: something was meant to be there.
  std::error_code error;
  return fs::symlink_status(locate(path.parent_path()) / path.filename(), error).type() !=
         fs::file_type::not_found;
}

std::string FileTree::read(const fs::path& path) const {
  constexpr std::size_t largest = std::size_t{4} << 20U;
  const auto refusal = [&](const char* why) { return UsageError{fmt::format("{} {}", path.string(), why)}; };
  std::error_code error;
  auto text = fs::is_regular_file(locate(path), error) ? read_file(locate(path), largest + 1) : std::nullopt;
  if (!text) throw refusal("cannot be read");
  if (text->size() > largest) throw refusal("is larger than 4 MiB");
  if (is_binary_or_utf16(*text)) throw refusal("is binary or UTF-16, not text in UTF-8");
  if (text->find('\n') == std::string::npos) std::ranges::replace(*text, '\r', '\n');
  return std::string{without_bom(*text)};
}

}  // namespace gpuvet
