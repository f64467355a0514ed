#include "harness/base/process/tree.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <utility>

#include "harness/base/clock.hpp"
#include "harness/base/ranges.hpp"

namespace gpuvet {
namespace {

constexpr double seconds_to_freeze = 0.2;
constexpr double seconds_to_die = 1.0;

/// A stopped process can neither fork nor make a file behind our back.
std::vector<Process> freeze_tree(pid_t root) {
  std::vector<Process> tree;
  std::size_t size_before = 0;
  poll_until(deadline_in(seconds_to_freeze), [&] {
    tree = descendants_of(root);
    if (const auto self = read_process(root); self && root != getpid()) tree.insert(tree.begin(), *self);
    const auto running =
        filtered(tree, [](const Process& one) { return one.state != 'T' && !one.is_dead(); });
    for (const auto& process : running) kill(process.pid, SIGSTOP);
    return std::exchange(size_before, tree.size()) == tree.size() && running.empty();
  });
  return tree;
}

}  // namespace

void adopt_orphans() { prctl(PR_SET_CHILD_SUBREAPER, 1); }

std::set<fs::path> gpu_shared_memory(const std::vector<Process>& processes, const fs::path& shm_folder) {
  std::set<fs::path> files;
  for (const auto& process : processes) files.merge(files_in_use(process, shm_folder));
  // Anything else that they map, a monitoring agent's segment for one, is not theirs.
  std::erase_if(files, [](const fs::path& file) {
    const auto name = file.filename().string();
    return !name.starts_with("nccl-") && !name.starts_with("cuda.shm.");
  });
  return files;
}

void end_process_tree(pid_t root, const fs::path& shm_folder) {
  const auto tree = freeze_tree(root);
  const auto segments = gpu_shared_memory(tree, shm_folder);
  for (const auto& process : tree) kill(process.pid, SIGKILL);

  const auto is_gone = [&](const Process& process) {
    const auto now = read_process(process.pid);
    return !now || now->is_dead();
  };
  poll_until(deadline_in(seconds_to_die), [&] { return std::ranges::all_of(tree, is_gone); });
  for (const auto& process : tree) {
    if (process.pid != root) waitpid(process.pid, nullptr, WNOHANG);
  }
  for (const auto& segment : segments) unlink(segment.c_str());
}

}  // namespace gpuvet
