#include "harness/slurm/config_file.hpp"

#include <iomanip>
#include <sstream>

#include "harness/support/environment.hpp"
#include "harness/support/text.hpp"

namespace gpuvet {
namespace {

constexpr std::size_t largest_config = std::size_t{4} << 20U;
constexpr int most_config_files = 256;

std::vector<std::string> logical_lines(std::string_view text) {
  if (text.starts_with("\uFEFF")) text.remove_prefix(3);
  std::vector<std::string> lines{""};
  for (const auto& written : split(text, '\n')) {
    auto comment = written.find('#');
    while (comment != std::string::npos && comment > 0 && written[comment - 1] == '\\')
      comment = written.find('#', comment + 1);
    auto line = written.substr(0, comment);
    line.erase(line.find_last_not_of(" \t\r") + 1);
    const bool continues = (line.size() - (line.find_last_not_of('\\') + 1)) % 2 == 1;
    lines.back() += line.substr(0, line.size() - (continues ? 1 : 0));
    if (!continues) lines.emplace_back();
  }
  return lines;
}

ConfigLine settings_in(const std::string& line) {
  ConfigLine settings;
  std::istringstream rest{line};
  for (std::string key, value; std::getline(rest, key, '=') && rest >> std::quoted(value);)
    settings[to_lower(trim(key))] = value;
  return settings;
}

bool read_config_into(std::vector<ConfigLine>& lines, const fs::path& file, const fs::path& folder,
                      int& files_left) {
  const auto text = files_left-- > 0 ? read_file(file, largest_config + 1) : std::nullopt;
  if (!text || text->size() > largest_config) return false;
  for (const auto& line : logical_lines(*text)) {
    if (const auto start = to_lower(line.substr(0, 8)); start == "include " || start == "include\t") {
      if (!read_config_into(lines, folder / trim(line.substr(8)), folder, files_left)) return false;
    } else if (auto settings = settings_in(line); !settings.empty()) {
      lines.push_back(std::move(settings));
    }
  }
  return true;
}

}  // namespace

std::optional<std::vector<ConfigLine>> read_slurm_config(const fs::path& file) {
  std::vector<ConfigLine> lines;
  int files_left = most_config_files;
  return read_config_into(lines, file, file.parent_path(), files_left) ? std::optional{lines} : std::nullopt;
}

std::optional<fs::path> slurm_config_folder() {
  if (const auto named = variable("SLURM_CONF"); named && !named->empty())
    return fs::absolute(*named).parent_path();
  // The second is where slurmd keeps what the controller sent it.
  for (const char* folder : {"/etc/slurm", "/run/slurm/conf"}) {
    if (path_exists(fs::path{folder} / "slurm.conf")) return folder;
  }
  return std::nullopt;
}

}  // namespace gpuvet
