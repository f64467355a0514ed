#include "harness/observe/holders.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "harness/base/ranges.hpp"
#include "harness/platform/slurm/process_jobs.hpp"

namespace gpuvet {
namespace {

struct FileStatus {
  dev_t device = 0;
  ino_t inode = 0;
  /// Only of a character device.
  std::optional<dev_t> driven;
};

/// From the kernel's cache alone: a user's open file may lie on their own FUSE or a dead server, and hold
/// root up.
std::optional<FileStatus> status_of(const fs::path& path) {
  struct statx found{};
  if (statx(AT_FDCWD, path.c_str(), AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &found) != 0)
    return std::nullopt;
  FileStatus status{makedev(found.stx_dev_major, found.stx_dev_minor), found.stx_ino};
  if (S_ISCHR(found.stx_mode)) status.driven = makedev(found.stx_rdev_major, found.stx_rdev_minor);
  return status;
}

class HeldFiles {
 public:
  HeldFiles(const std::vector<fs::path>& links, pid_t pid) : mappings_{mapped_files(pid)} {
    for (const auto& link : links) {
      if (const auto status = status_of(link)) opened_.push_back(*status);
    }
  }

  [[nodiscard]] bool has_open_files() const { return !opened_.empty(); }

  [[nodiscard]] bool includes(const std::optional<FileStatus>& file) const {
    if (!file) return false;
    const auto is_open = [&](const FileStatus& other) {
      return file->driven ? other.driven == file->driven
                          : other.device == file->device && other.inode == file->inode;
    };
    const auto is_mapped = [&](const Mapping& other) {
      return other.device == file->device && other.inode == file->inode;
    };
    return std::ranges::any_of(opened_, is_open) || std::ranges::any_of(mappings_, is_mapped);
  }

 private:
  std::vector<FileStatus> opened_;
  std::vector<Mapping> mappings_;
};

}  // namespace

GpuProcesses find_holders(const std::vector<Process>& processes, const HostPaths& paths,
                          const std::vector<int>& minors) {
  const auto uvm_file = status_of(paths.uvm_file());
  std::map<int, std::optional<FileStatus>> gpu_files;
  for (const int minor : minors) gpu_files[minor] = status_of(paths.gpu_file(minor));

  GpuProcesses gpu_processes;
  for (const auto& process : processes) {
    constexpr pid_t kernel_threads = 2;
    const bool is_kernel_thread =
        process.parent == kernel_threads && !path_exists(proc_folder(process.pid) / "exe");
    if (process.is_dead() || is_kernel_thread) continue;
    const auto links = open_files(process);
    const HeldFiles held{links.value_or(std::vector<fs::path>{}), process.pid};
    // From another user namespace, the links can be listed but not followed.
    if (!links || (!links->empty() && !held.has_open_files())) {
      if (path_exists(proc_folder(process.pid))) ++gpu_processes.not_inspected;
      continue;
    }
    GpuProcess holder{.pid = process.pid,
                      .name = process.name,
                      .uses_cuda = held.includes(uvm_file),
                      .is_blocked = process.is_exiting || process.state == 'D'};
    for (const auto& [minor, file] : gpu_files) {
      if (held.includes(file)) holder.minors.push_back(minor);
    }
    if (!holder.minors.empty()) gpu_processes.holders.push_back(holder);
  }
  return gpu_processes;
}

GpuProcesses find_gpu_processes(const HostPaths& paths, const std::vector<int>& minors) {
  const auto others =
      filtered(all_processes(), [](const Process& process) { return process.pid != getpid(); });
  auto gpu_processes = find_holders(others, paths, minors);
  const ProcessJobs jobs{others};
  for (auto& holder : gpu_processes.holders) holder.job = jobs.job_of(holder.pid);
  for (const auto& process : others) {
    if (!process.is_exiting || process.is_dead()) continue;
    if (const auto job = jobs.job_of(process.pid); !job.empty())
      gpu_processes.exiting.push_back(
          {.pid = process.pid, .name = process.name, .job = job, .is_blocked = true});
  }
  gpu_processes.running_jobs = jobs.running();
  return gpu_processes;
}

}  // namespace gpuvet
