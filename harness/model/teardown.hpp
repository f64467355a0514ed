// What became of a job's processes, GPU memory and files after a signal.
#pragma once
#include <algorithm>
#include <optional>
#include <set>
#include <vector>
#include "harness/base/process/proc.hpp"
#include "harness/model/gpu.hpp"
#include "harness/model/job.hpp"
#include "harness/model/snapshot.hpp"
#include "harness/model/work_error.hpp"

namespace gpuvet {

struct MemoryTrace {
  Gpu gpu;
  std::optional<int> minor;
  /// What the victim's rank allocated.
  std::uint64_t held_bytes = 0;
  Usage before;
  Usage during;
  Usage after;
  /// A process that is not ours and has begun to compute on this GPU meanwhile.
  std::optional<GpuProcess> other_user;

  [[nodiscard]] bool has_graphics() const {
    return before.has_graphics || during.has_graphics || after.has_graphics;
  }
  /// Idle GPUs' readings wander by a few MiB, and a desktop's by hundreds.
  [[nodiscard]] std::uint64_t slack() const {
    return has_graphics() ? held_bytes / 2 : std::min(held_bytes / 4, std::uint64_t{32} << 20U);
  }
  [[nodiscard]] bool is_back() const { return after.used_bytes <= before.used_bytes + slack(); }
};

struct TeardownResult {
  /// Why the victim never got as far as holding the GPUs. Nothing else is then filled in.
  std::optional<WorkError> error;
  JobReport victim;
  /// From the signal; empty for what never came back.
  std::optional<double> seconds_to_no_processes;
  std::optional<double> seconds_to_no_holders;
  std::optional<double> seconds_to_memory_back;
  std::optional<double> seconds_to_no_shared_memory;
  /// Of the victim's processes only.
  std::vector<Process> survivors;
  std::vector<GpuProcess> holders;
  /// What the first holder does with the signal.
  Disposition disposition = Disposition::by_default;
  /// What went on running, without holding a GPU, once the launched process had ended.
  std::vector<Process> orphans;
  /// Whether a process still held a GPU at that time.
  bool outlived_launcher = false;
  std::vector<MemoryTrace> memory;
  std::set<fs::path> shared_memory;
};

}  // namespace gpuvet
