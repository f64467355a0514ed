#include "harness/jobs/process_roles.hpp"

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <map>
#include <optional>
#include <string_view>

#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/jobs/script_text.hpp"

namespace gpuvet {
namespace {

using ProcessRole = SeenProcess::Role;

/// If one of these dies at the end of a pipe, the program dies of the next line that it prints.
constexpr auto log_filters = std::to_array<std::string_view>(
    {"tee",  "cat",  "grep", "sed", "awk",    "gawk", "mawk", "tr",    "cut", "head", "tail",
     "sort", "uniq", "ts",   "pv",  "logger", "gzip", "pigz", "bzip2", "xz",  "zstd"});
constexpr auto container_starters =
    std::to_array<std::string_view>({"starter", "starter-suid", "appinit", "sinit"});
/// Slurm's own process, and those that serve a container's files.
constexpr auto servants_of_programs = std::to_array<std::string_view>(
    {"slurmstepd", "squashfuse", "squashfuse_ll", "fuse-overlayfs", "fuse2fs"});

struct ListedProcess {
  SeenProcess seen;
  std::string parent;
  std::string group;
  /// Slurm has started it.
  bool is_task = false;
  bool is_shell = false;
  bool reads_pipe = false;
  /// A shell's arguments and script, if they have a trap.
  std::string text;
};

/// One node's processes, by PID.
using ListedProcesses = std::map<std::string, ListedProcess>;

/// NODE|process|STEP|TASK|READS SCRIPT|READS PIPE|PROGRAM|/proc's stat
std::optional<ListedProcess> living_process_in(const std::string& line) {
  const auto columns = split(line, '|');
  const auto start_of_name = line.find(" (", line.find(" (deleted)|") + 1);
  const auto end_of_name = line.rfind(") ");
  if (columns.size() < 8 || end_of_name == std::string::npos || start_of_name > end_of_name)
    return std::nullopt;
  // proc(5) numbers these from 3: the state, the parent, the group, and at 33 the ignored signals.
  const auto stat = split(line.substr(end_of_name + 2), ' ');
  const auto pid = split(columns[7], ' ').front();
  if (stat.size() < 31 || stat[0] == "Z" || parse_integer<int>(pid).value_or(0) <= 1) return std::nullopt;

  const auto name = line.substr(start_of_name + 2, end_of_name - start_of_name - 2);
  // A program that has been upgraded since is shown as "/usr/bin/bash (deleted)".
  const auto path = columns[6].substr(0, columns[6].find(" (deleted)"));
  const auto file = path.substr(path.rfind('/') + 1);
  const auto program = file.empty() || file == "busybox" ? name : file;
  const auto ignored = parse_integer<std::uint64_t>(stat[30]).value_or(0);
  const bool is_task = parse_integer<int>(columns[3]).value_or(-1) >= 0;
  const bool reads_script = columns[4] != "0";
  return ListedProcess{
      .seen = {.node = columns[0],
               .pid = pid,
               .name = printable(name),
               .is_in_batch_step = columns[2] == "batch",
               .is_script = columns[2] == "batch" && is_task,
               .reads_script = reads_script,
               .is_stopped = stat[0] == "T",
               .ignores_interrupt = (ignored & (1U << (SIGINT - 1U))) != 0,
               .runs_commands_in_turn = program.starts_with("python") || program.starts_with("perl") ||
                                        program == "xargs" || program == "make" || program == "gpuvet"},
      .parent = stat[1],
      .group = stat[2],
      .is_task = is_task,
      .is_shell = is_shell(reads_script ? file : program),
      .reads_pipe = columns[5] != "0"};
}

std::map<std::string, ListedProcesses> listed_by_node(const std::string& listing) {
  std::map<std::string, ListedProcesses> nodes;
  for (const auto& line : split(listing, '\n')) {
    const auto columns = split(line, '|');
    if (columns.size() < 4) continue;
    auto& processes = nodes[columns[0]];
    // NODE|text|PID|LINE
    if (columns[1] == "text" && processes.contains(columns[2])) {
      const auto start = columns[0].size() + columns[1].size() + columns[2].size() + 3;
      processes.at(columns[2]).text += line.substr(start) + '\n';
    } else if (columns[1] == "process") {
      if (const auto process = living_process_in(line)) processes.emplace(process->seen.pid, *process);
    }
  }
  return nodes;
}

/// NODE|pending|MASK, in hexadecimal, is the batch script's.
bool is_pending_on_script(int signal, const std::string& listing) {
  for (const auto& line : split(listing, '\n')) {
    const auto columns = split(line, '|');
    if (columns.size() == 3 && columns[1] == "pending")
      return ((std::strtoull(columns[2].c_str(), nullptr, 16) >> (signal - 1)) & 1U) != 0;
  }
  return false;
}

/// The processes of one node, as a tree.
class RoleFinder {
 public:
  RoleFinder(ListedProcesses& processes, bool script_is_program)
      : processes_{processes}, script_is_program_{script_is_program} {}

  void assign_roles() {
    for (auto& [pid, process] : processes_) {
      if (process.is_task || is_timeout(process)) groups_of_tasks_.push_back(process.group);
      if (process.seen.name != "srun") continue;
      for (auto* ancestor : ancestors_of(process)) ancestor->seen.starts_steps = true;
    }
    for (auto& [pid, process] : processes_) {
      process.seen.role = role_of(process);
      if (process.is_shell) process.seen.deadly_signal = deadly_signal_for(process.text);
    }
    for (auto& [pid, process] : processes_) process.seen.holds_up_program = holds_up_program(process);
  }

 private:
  /// The parent first.
  [[nodiscard]] std::vector<ListedProcess*> ancestors_of(const ListedProcess& process) const {
    std::vector<ListedProcess*> ancestors;
    for (auto next = processes_.find(process.parent);
         next != processes_.end() && ancestors.size() < processes_.size();
         next = processes_.find(next->second.parent))
      ancestors.push_back(&next->second);
    return ancestors;
  }

  /// It would repeat a signal to its whole group, so we signal that group in its place. One that a program
  /// has started is left to that program.
  [[nodiscard]] bool is_timeout(const ListedProcess& process) const {
    if (process.seen.name != "timeout") return false;
    const auto parent = processes_.find(process.parent);
    return process.is_task || (parent != processes_.end() && parent->second.is_shell);
  }

  /// A script that cleans up in a trap for SIGINT is a program, and must run to do so.
  [[nodiscard]] bool takes_sigint_itself(const ListedProcess& shell, const ListedProcess* parent) const {
    if (shell.seen.is_script && script_is_program_) return true;
    // A subshell has its parent's text, but not its traps.
    if (shell.seen.reads_script || (parent != nullptr && parent->text == shell.text)) return false;
    return !shell.seen.starts_steps && cleans_up_and_exits_on("INT", shell.text);
  }

  [[nodiscard]] bool has_child_in_its_group(const ListedProcess& process) const {
    return std::ranges::any_of(processes_, [&](const auto& entry) {
      const ListedProcess& other = entry.second;
      return other.parent == process.seen.pid && other.group == process.group &&
             !has(servants_of_programs, other.seen.name);
    });
  }

  [[nodiscard]] ProcessRole role_of(const ListedProcess& process) const {
    const auto& name = process.seen.name;
    const auto ancestors = ancestors_of(process);
    const auto* parent = ancestors.empty() ? nullptr : ancestors.front();
    if (process.is_shell && !takes_sigint_itself(process, parent)) return ProcessRole::shell;
    if (name == "srun" || is_timeout(process)) return ProcessRole::launcher;
    if (has(servants_of_programs, name)) return ProcessRole::bystander;
    // As Slurm does, we leave it to a step's task to pass the signal on.
    if (process.is_task && !process.seen.is_script) return ProcessRole::program;
    if (process.reads_pipe && has(log_filters, name)) return ProcessRole::bystander;

    // What a shell has started gets the signal as from Ctrl-C: with all of its process group.
    const auto gets_no_sigint = [&](const ListedProcess* one) { return one->is_shell || is_timeout(*one); };
    const bool is_under_shell =
        process.seen.is_in_batch_step || std::ranges::any_of(ancestors, gets_no_sigint);
    if (is_under_shell && has(groups_of_tasks_, process.group)) {
      const bool would_repeat = has(container_starters, name) && has_child_in_its_group(process);
      return would_repeat ? ProcessRole::launcher : ProcessRole::program;
    }
    // `setsid` leaves that group. A launcher such as torchrun passes the signal on to its own groups.
    return parent != nullptr && parent->is_shell ? ProcessRole::program : ProcessRole::bystander;
  }

  [[nodiscard]] bool holds_up_program(const ListedProcess& process) const {
    bool has_met_shell = process.seen.role == ProcessRole::shell;
    for (const auto* ancestor : ancestors_of(process)) {
      if (has_met_shell && ancestor->seen.role == ProcessRole::program) return true;
      has_met_shell = has_met_shell || ancestor->seen.role == ProcessRole::shell;
    }
    return false;
  }

  ListedProcesses& processes_;
  bool script_is_program_;
  std::vector<std::string> groups_of_tasks_;
};

}  // namespace

std::string deadly_signal_for(const std::string& script) {
  return cleans_up_and_exits_on("TERM", script) ? "TERM" : std::to_string(SIGVTALRM);
}

std::vector<SeenProcess> processes_in(const std::string& listing, bool script_is_program) {
  std::vector<SeenProcess> seen;
  for (auto& [node, processes] : listed_by_node(listing)) {
    RoleFinder{processes, script_is_program}.assign_roles();
    for (const auto& [pid, process] : processes) seen.push_back(process.seen);
  }
  const bool batch_had_sigint = is_pending_on_script(mark_of_batch_step, listing);
  const bool steps_had_sigint = is_pending_on_script(mark_of_srun_steps, listing);
  for (auto& process : seen)
    process.had_sigint = process.is_in_batch_step ? batch_had_sigint : steps_had_sigint;
  return seen;
}

}  // namespace gpuvet
