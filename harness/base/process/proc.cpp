#include "harness/base/process/proc.hpp"

#include <pwd.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <map>
#include <sstream>
#include <utility>

#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"

namespace gpuvet {
namespace {

// Counted from the state, which follows the name.
constexpr std::size_t flags_field = 6;
constexpr std::size_t threads_field = 17;
constexpr unsigned exiting_flag = 0x4;

std::optional<ino_t> inode_of(const fs::path& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? std::optional{status.st_ino} : std::nullopt;
}

}  // namespace

fs::path proc_folder(pid_t pid) { return fs::path{"/proc"} / std::to_string(pid); }

std::optional<Process> read_process(pid_t pid) {
  const auto text = read_file(proc_folder(pid) / "stat").value_or("");
  // The name may itself hold parentheses and blanks.
  const auto open = text.find('(');
  const auto close = text.rfind(") ");
  if (open == std::string::npos || close == std::string::npos) return std::nullopt;
  const auto fields = split(text.substr(close + 2), ' ');
  if (fields.size() <= threads_field) return std::nullopt;
  return Process{
      .pid = pid,
      .parent = parse_integer<pid_t>(fields[1]).value_or(0),
      .name = text.substr(open + 1, close - open - 1),
      .state = fields[0].front(),
      .threads = parse_integer<int>(fields[threads_field]).value_or(1),
      .is_exiting = (parse_integer<unsigned>(fields[flags_field]).value_or(0) & exiting_flag) != 0};
}

std::vector<Process> all_processes() {
  std::vector<Process> processes;
  for (const auto& entry : list_folder("/proc").value_or(std::vector<fs::path>{})) {
    const auto pid = parse_integer<pid_t>(entry.filename().string());
    if (const auto process = pid ? read_process(*pid) : std::nullopt) processes.push_back(*process);
  }
  return processes;
}

std::vector<Process> descendants_of(pid_t root) {
  std::map<pid_t, std::vector<Process>> children;
  for (const auto& process : all_processes()) children[process.parent].push_back(process);
  auto found = std::exchange(children[root], {});
  for (std::size_t next = 0; next < found.size(); ++next) {
    append(found, std::exchange(children[found[next].pid], {}));
  }
  return found;
}

Disposition disposition_of(pid_t pid, int signal) {
  const auto status = read_file(proc_folder(pid) / "status").value_or("");
  const auto is_in = [&](const char* set) {
    return ((parse_integer<std::uint64_t>(value_after(status, set).value_or(""), 16).value_or(0) >>
             (signal - 1)) &
            1U) != 0;
  };
  if (is_in("SigIgn:")) return Disposition::ignored;
  return is_in("SigCgt:") ? Disposition::handled : Disposition::by_default;
}

std::optional<uid_t> real_uid_of(pid_t pid) {
  const auto status = read_file(proc_folder(pid) / "status").value_or("");
  return parse_integer<uid_t>(split(value_after(status, "Uid:").value_or("?"), '\t').front());
}

std::string user_of(pid_t pid) {
  const auto uid = real_uid_of(pid);
  if (!uid) return "?";
  const passwd* account = getpwuid(*uid);
  return account == nullptr ? std::to_string(*uid) : account->pw_name;
}

std::optional<std::vector<fs::path>> open_files(const Process& process) {
  auto links = list_folder(proc_folder(process.pid) / "fd");
  if (process.state != 'Z') return links;
  for (const auto& task : list_folder(proc_folder(process.pid) / "task").value_or(std::vector<fs::path>{})) {
    if (auto of_thread = list_folder(task / "fd"); of_thread && !of_thread->empty()) return of_thread;
  }
  return links;
}

std::vector<Mapping> mapped_files(pid_t pid) {
  std::vector<Mapping> mappings;
  for (const auto& line : split(read_file(proc_folder(pid) / "maps").value_or(""), '\n')) {
    if (!contains(line, " /")) continue;
    std::istringstream fields{line};
    std::string skipped;
    unsigned major = 0;
    unsigned minor = 0;
    char colon = 0;
    Mapping mapping;
    fields >> skipped >> skipped >> skipped >> std::hex >> major >> colon >> minor >> std::dec >>
        mapping.inode;
    std::getline(fields >> std::ws, mapping.path);
    mapping.device = makedev(major, minor);
    mappings.push_back(mapping);
  }
  return mappings;
}

std::set<fs::path> files_in_use(const Process& process, const fs::path& folder) {
  // The inode is compared because a container may have a folder of its own under the same name.
  std::set<fs::path> files;
  for (const auto& mapping : mapped_files(process.pid)) {
    const fs::path path = mapping.path;
    if (path.parent_path() == folder && inode_of(path) == mapping.inode) files.insert(path);
  }
  for (const auto& link : open_files(process).value_or(std::vector<fs::path>{})) {
    std::error_code error;
    const auto path = fs::read_symlink(link, error);
    if (path.parent_path() == folder && fs::equivalent(path, link, error)) files.insert(path);
  }
  return files;
}

}  // namespace gpuvet
