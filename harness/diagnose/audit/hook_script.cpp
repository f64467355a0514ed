#include "harness/diagnose/audit/hook_script.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "harness/base/pattern.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/base/version.hpp"

namespace gpuvet {
namespace {

std::optional<Release> stamped_release(const std::string& text) {
  static const Pattern stamp{R"((?m)^# From gpuvet (\d{1,4})\.(\d{1,4})\.(\d{1,4}))"};
  if (Release release{}; stamp.in(text, release.data(), &release[1], &release[2])) return release;
  return std::nullopt;
}

/// Without quotes, and without the line's comment.
std::vector<std::string> words_of_script_line(std::string line) {
  std::erase_if(line, [](char letter) { return letter == '"' || letter == '\''; });
  // What follows a command's output, as in $(dirname $0)/bin, is no absolute path.
  static const Pattern end_of_substitution{"[)`]/"};
  RE2::GlobalReplace(&line, end_of_substitution.regex(), "$/");
  static const Pattern separator{"[\t\r;|&()`=]"};
  RE2::GlobalReplace(&line, separator.regex(), " ");
  auto words = split(line, ' ');
  words.erase(std::ranges::find_if(words, [](const std::string& word) { return word.starts_with('#'); }),
              words.end());
  return words;
}

}  // namespace

std::optional<HookScript> as_hook_script(const std::string& text) {
  static const Pattern first_comment{R"(\n# (Prolog|Epilog|HealthCheckProgram)= in slurm\.conf\.)"};
  static const Pattern setting{R"((?m)^gpuvet=["']?([^\s"']*))"};
  static const Pattern search{R"((?m)^for place in (.*))"};
  HookScript script{.release = stamped_release(text)};
  const bool has_key = first_comment.in(text, &script.key);
  const bool has_setting = setting.in(text, &script.program);
  if (!script.release && !(has_key && has_setting)) return std::nullopt;
  // Before 0.2.0, the scripts did not tell their version.
  if (!contains(text, "\n# From gpuvet ")) script.release = Release{0, 1, 0};
  if (std::string places; search.in(text, &places)) script.usual_folders = paths_in_script(places);
  return script;
}

Release release_of_this_program() {
  return stamped_release(fmt::format("# From gpuvet {}", gpuvet_version)).value_or(Release{});
}

std::vector<std::string> paths_in_script(const std::string& text) {
  std::vector<std::string> paths;
  for (const auto& line : split(text, '\n')) {
    for (const auto& word : words_of_script_line(line)) {
      const bool is_plain = word.find_first_of("$*?[{\\") == std::string::npos;
      if (word.starts_with('/') && is_plain && !has(paths, word)) paths.push_back(word);
    }
  }
  return paths;
}

bool tests_for_file(const std::string& text, const std::string& path) {
  return Pattern{R"(\s-[efrx]\s+["']?(?:\$|)" + RE2::QuoteMeta(path) + ")"}.in(text);
}

}  // namespace gpuvet
