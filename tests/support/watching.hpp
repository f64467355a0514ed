// Waiting for a run to reach some point.
#pragma once

#include "harness/base/process/proc.hpp"
#include "tests/support/program.hpp"

namespace gpuvet::test {

/// Until main has begun, a signal simply kills, which a shell also reports as 128+N.
inline void await_main(const Child& run) {
  poll_until(
      deadline_in(30),
      [&] {
        return value_after(read_file(proc_folder(run.pid()) / "status").value_or(""), "SigBlk:")
            .value_or("")
            .ends_with("4003");
      },
      std::chrono::milliseconds{1});
}

/// The descendant in this helper role that started last, or 0.
inline pid_t find_helper(const Child& run, const std::string& role, bool in_container = false) {
  pid_t found = 0;
  for (const auto& process : descendants_of(run.pid())) {
    const auto words = split(read_file(proc_folder(process.pid) / "cmdline").value_or(""), '\0');
    if (words.size() > 2 && words[0].starts_with("/.gpuvet/") == in_container && words[1] == "helper" &&
        words[2] == role)
      found = process.pid;
  }
  return found;
}

inline pid_t await_helper(const Child& run, const std::string& role, bool in_container = false) {
  pid_t found = 0;
  poll_until(deadline_in(60), [&] { return (found = find_helper(run, role, in_container)) != 0; });
  EXPECT_NE(found, 0) << "no " << role << " appeared";
  return found;
}

/// Workers with a second thread, the stream on which their kernel hangs.
inline std::vector<pid_t> hung_workers(const Child& run) {
  const auto is_hung = [](const Process& process) {
    return process.threads > 1 && contains(read_file(proc_folder(process.pid) / "cmdline").value_or(""),
                                           std::string{"helper"} + '\0' + "worker");
  };
  return mapped(filtered(descendants_of(run.pid()), is_hung), &Process::pid);
}

inline pid_t await_hung_worker(const Child& run) {
  std::vector<pid_t> found;
  return poll_until(deadline_in(60), [&] { return !(found = hung_workers(run)).empty(); }) ? found.front()
                                                                                           : 0;
}

}  // namespace gpuvet::test
