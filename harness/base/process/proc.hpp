// What /proc says about processes.
#pragma once

#include <sys/types.h>

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "harness/base/files.hpp"

namespace gpuvet {

struct Process {
  pid_t pid = 0;
  pid_t parent = 0;
  std::string name;
  char state = '?';
  int threads = 0;
  /// It has begun to exit, which can take seconds while the driver frees its memory.
  bool is_exiting = false;

  /// A leader that exited while its threads live shows as a zombie too, but still holds its files.
  [[nodiscard]] bool is_dead() const { return (state == 'Z' || state == 'X') && threads <= 1; }
};

fs::path proc_folder(pid_t pid);
std::optional<Process> read_process(pid_t pid);
std::vector<Process> all_processes();
std::vector<Process> descendants_of(pid_t root);

enum class Disposition : std::uint8_t { by_default, ignored, handled };

/// What a process does when it gets this signal.
Disposition disposition_of(pid_t pid, int signal);

std::optional<uid_t> real_uid_of(pid_t pid);
/// The name of the process's real user, or the number where it has none.
std::string user_of(pid_t pid);

/// One /proc link for each open file, or nothing where the process may not be inspected.
std::optional<std::vector<fs::path>> open_files(const Process& process);

struct Mapping {
  dev_t device = 0;
  ino_t inode = 0;
  std::string path;
};
std::vector<Mapping> mapped_files(pid_t pid);

/// The files in `folder` that a process has mapped or open and that still have their name.
std::set<fs::path> files_in_use(const Process& process, const fs::path& folder);

}  // namespace gpuvet
