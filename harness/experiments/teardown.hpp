// Signals a job that holds GPUs, and watches what becomes of its processes, memory and files.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "harness/base/process/proc.hpp"
#include "harness/model/host_paths.hpp"
#include "harness/model/job.hpp"
#include "harness/model/snapshot.hpp"

namespace gpuvet {

struct Experiment {
  Command leader;
  std::vector<Gpu> gpus;
  int signal = 0;
  /// How long after the signal the node has to be clean.
  double patience = 0;
  HostPaths paths;
  /// The host before any check ran.
  Snapshot idle;
};

struct MemoryTrace {
  Gpu gpu;
  std::optional<int> minor;
  /// What the victim's rank allocated.
  std::uint64_t held_bytes = 0;
  Usage before;
  Usage during;
  Usage after;
  /// A process that is not ours and has begun to compute on this GPU meanwhile.
  std::optional<Holder> intruder;

  /// Idle GPUs' readings wander by a few MiB.
  [[nodiscard]] std::uint64_t slack() const { return std::min(held_bytes / 4, std::uint64_t{32} << 20U); }
  [[nodiscard]] bool is_back() const { return after.used_bytes <= before.used_bytes + slack(); }
};

struct Aftermath {
  /// Why the victim never got as far as holding the GPUs. Nothing else is then filled in.
  std::optional<Setback> setback;
  JobReport victim;
  /// From the signal; empty for what never came back.
  std::optional<double> seconds_to_no_processes;
  std::optional<double> seconds_to_no_holders;
  std::optional<double> seconds_to_memory_back;
  std::optional<double> seconds_to_no_shared_memory;
  /// Of the victim's processes only.
  std::vector<Process> survivors;
  std::vector<Holder> holders;
  /// What the first holder does with the signal.
  Disposition disposition = Disposition::by_default;
  /// What went on running, without holding a GPU, once the launched process had ended.
  std::vector<Process> orphans;
  std::vector<MemoryTrace> memory;
  std::set<fs::path> shared_memory;
};

/// Whatever the victim leaves that can be removed is gone when this returns.
Aftermath run_experiment(const Experiment& experiment, const JobSpec& victim);

/// The same on a program that tells us nothing. It has `seconds_to_start` to take a GPU, and gets its signal
/// once its memory has not changed for `seconds_to_steady`.
Aftermath run_experiment(const Experiment& experiment, double seconds_to_start, double seconds_to_steady);

}  // namespace gpuvet
