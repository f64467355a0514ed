#include "harness/platform/slurm/config_file.hpp"

#include <fmt/format.h>

#include "harness/base/environment.hpp"
#include "harness/base/hostlist.hpp"
#include "harness/base/pattern.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/base/usage_error.hpp"

namespace gpuvet {
namespace {

constexpr int most_config_files = 256;
constexpr std::size_t most_config_bytes = std::size_t{16} << 20U;

std::vector<Evidence> logical_lines(const std::string& text, const fs::path& file) {
  std::vector<Evidence> lines;
  bool continues = false;
  for (int number = 0; const auto& written : split(text, '\n')) {
    auto comment = written.find('#');
    while (comment != std::string::npos && comment > 0 && written[comment - 1] == '\\')
      comment = written.find('#', comment + 1);
    auto line = written.substr(0, comment);
    line.erase(line.find_last_not_of(" \t\r") + 1);
    ++number;
    if (!continues && line.empty()) continue;
    if (!continues) lines.push_back({file, number});
    continues = (line.size() - (line.find_last_not_of('\\') + 1)) % 2 == 1;
    lines.back().text += line.substr(0, line.size() - (continues ? 1 : 0));
  }
  return lines;
}

void read_settings(ConfigLine& line) {
  static const Pattern setting{R"re(\s*([\w.]+(?:\[\d+\])?)\s*[-+*/]?=\s*(?:"([^"]*)"|([^\s"]\S*|$)))re"};
  if (contains(line.origin.text, "\u00a0"))
    line.refuse("it has a non-breaking space, which Slurm takes for a letter");
  re2::StringPiece rest{line.origin.text};
  for (std::string key, quoted, bare; RE2::Consume(&rest, setting.regex(), &key, &quoted, &bare);)
    line.settings[to_lower(key)] = quoted + bare;
  if (const auto left = trim({rest.data(), rest.size()}); !left.empty())
    line.refuse(fmt::format("'{:.60}' is not KEY=VALUE", left));
}

struct ConfigReader {
  const FileTree& tree;
  fs::path folder;
  std::string cluster;
  std::vector<ConfigLine> lines;
  std::vector<fs::path> open_files;
  int files = 0;
  std::size_t bytes = 0;

  void read(const fs::path& file, const std::string& text) {
    open_files.push_back(file);
    for (auto& origin : logical_lines(text, file)) {
      ConfigLine line{.origin = std::move(origin)};
      static const Pattern include{R"re(^include\s+"?([^"]*))re"};
      if (std::string name; include.in(line.origin.text, &name)) {
        RE2::GlobalReplace(&name, "%c", to_lower(cluster));
        read_included((folder / name).lexically_normal(), line);
        continue;
      }
      read_settings(line);
      if (line.has("clustername")) cluster = line["clustername"];
      lines.push_back(std::move(line));
    }
    open_files.pop_back();
  }

  void read_included(const fs::path& file, const ConfigLine& line) {
    if (has(open_files, file)) line.refuse(file.string() + " includes itself");
    if (++files == most_config_files)
      line.refuse(fmt::format("there are more than {} files", most_config_files));
    std::string text;
    try {
      text = tree.read(file);
    } catch (const UsageError& error) {
      line.refuse(error.what() +
                  std::string{contains(file.string(), "*") ? "; Slurm takes no wildcard" : ""});
    }
    bytes += text.size();
    if (bytes > most_config_bytes) line.refuse("the included files come to more than 16 MiB");
    read(file, text);
  }
};

}  // namespace

void ConfigLine::refuse(const std::string& why) const {
  throw UsageError{fmt::format("{}:{}: {}", origin.file, origin.line, why)};
}

std::vector<std::string> ConfigLine::hostlist(const std::string& key) const {
  try {
    return expand_hostlist((*this)[key]);
  } catch (const UsageError& error) {
    refuse(error.what());
  }
}

std::vector<ConfigLine> read_slurm_config(const fs::path& file, const FileTree& tree, std::string cluster) {
  ConfigReader reader{tree, file.parent_path(), std::move(cluster)};
  reader.read(file, tree.read(file));
  return std::move(reader.lines);
}

const ConfigLine* last_setting(const std::vector<ConfigLine>& lines, const std::string& key) {
  const auto found = std::find_if(lines.rbegin(), lines.rend(), [&](const ConfigLine& line) {
    return line.has(key) && !line.has("nodename") && !line.has("partitionname");
  });
  return found == lines.rend() ? nullptr : &*found;
}

std::optional<fs::path> find_slurm_conf(const FileTree& tree) {
  if (const auto named = variable("SLURM_CONF"); tree.is_live() && named && !named->empty())
    return fs::absolute(*named);
  // The second is where slurmd keeps what the controller sent it.
  for (const fs::path folder : {"/etc/slurm", "/run/slurm/conf", "/etc/slurm-llnl", "/usr/local/etc"}) {
    if (tree.may_have(folder / "slurm.conf")) return folder / "slurm.conf";
  }
  return std::nullopt;
}

}  // namespace gpuvet
