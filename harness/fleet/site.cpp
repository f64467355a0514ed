#include "harness/fleet/site.hpp"

#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <array>
#include <functional>
#include <map>
#include <set>

#include "harness/base/environment.hpp"
#include "harness/base/files.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/base/usage_error.hpp"

namespace gpuvet {
namespace {

constexpr std::size_t largest_site_file = std::size_t{16} << 10U;
constexpr int most_gpus_per_node = 1024;

std::string text_in(const toml::node& value) {
  // Some sites' accounts are numbers.
  if (const auto number = value.value_exact<std::int64_t>()) return std::to_string(*number);
  const auto text = value.value_exact<std::string>();
  if (!text) throw UsageError{"must be text in quotes"};
  return *text;
}

std::vector<std::string> list_in(const toml::node& value) {
  if (!value.is_array()) return {text_in(value)};
  std::vector<std::string> texts;
  for (const auto& entry : *value.as_array()) texts.push_back(text_in(entry));
  return texts;
}

GpuRequest request_in(const toml::node& value) {
  constexpr auto names = std::to_array<std::string_view>({"gres", "gpus", "gpus-per-node"});
  const auto text = spelled_with('-', text_in(value));
  const auto* found = std::ranges::find(names, text.substr(text.starts_with("--") ? 2 : 0));
  if (found == names.end()) throw UsageError{fmt::format("must be one of {}", fmt::join(names, ", "))};
  return static_cast<GpuRequest>(found - names.begin());
}

int count_in(const toml::node& value) {
  const auto count = parse_integer<int>(value.is_integer() || value.is_string() ? trim(text_in(value)) : "");
  if (!count || *count < 1 || *count > most_gpus_per_node)
    throw UsageError{fmt::format("must be a whole number from 1 to {}", most_gpus_per_node)};
  return *count;
}

/// A job starts in another folder, so a relative path is taken from the file's.
std::string path_in(const toml::node& value, const fs::path& file) {
  const auto text = text_in(value);
  if (text.starts_with('~')) {
    const auto home = variable("HOME").value_or("");
    if (home.empty() || !text.starts_with("~/")) throw UsageError{"needs the full path in place of '~'"};
    return fs::path{home} / text.substr(2);
  }
  return text.empty() || contains(text, "://") ? text : (fs::absolute(file).parent_path() / text).string();
}

Site site_from(const toml::table& table, const fs::path& file) {
  Site site;
  using Value = const toml::node&;
  const std::map<std::string, std::function<void(Value)>> keys{
      {"account", [&](Value value) { site.account = trim(text_in(value)); }},
      {"partition", [&](Value value) { site.partition = trim(text_in(value)); }},
      {"qos", [&](Value value) { site.qos = trim(text_in(value)); }},
      {"modules", [&](Value value) { site.modules = list_in(value); }},
      {"gpu_request", [&](Value value) { site.gpu_request = request_in(value); }},
      {"gpu_type", [&](Value value) { site.gpu_type = trim(text_in(value)); }},
      {"gpus_per_node", [&](Value value) { site.gpus_per_node = count_in(value); }},
      {"image", [&](Value value) { site.image = path_in(value, file); }},
      {"runtime_args", [&](Value value) { site.runtime_arguments = list_in(value); }},
      {"gpuvet", [&](Value value) { site.program = path_in(value, file); }},
  };
  std::set<std::string> seen;
  for (const auto& [written, value] : table) {
    const auto key = spelled_with('_', written.str());
    try {
      if (!keys.contains(key)) {
        throw UsageError{
            fmt::format("is unknown; the keys, outside any [table], are {}",
                        fmt::join(mapped(keys, [](const auto& entry) { return entry.first; }), ", "))};
      }
      if (!seen.insert(key).second) throw UsageError{"is given twice"};
      keys.at(key)(value);
    } catch (const UsageError& error) {
      throw UsageError{
          fmt::format("line {}: '{}' {}", written.source().begin.line, written.str(), error.what())};
    }
  }
  return site;
}

}  // namespace

Site read_site(const std::string& path) {
  try {
    const auto text = read_file(path, largest_site_file + 1);
    if (!text) throw UsageError{"it cannot be read"};
    if (text->size() > largest_site_file) throw UsageError{"it is larger than 16 KiB"};
    return site_from(toml::parse(*text), path);
  } catch (const toml::parse_error& error) {
    throw UsageError{fmt::format("site file '{}': line {}: not TOML in UTF-8: {}", path,
                                 error.source().begin.line, error.description())};
  } catch (const UsageError& error) {
    throw UsageError{fmt::format("site file '{}': {}", path, error.what())};
  }
}

}  // namespace gpuvet
