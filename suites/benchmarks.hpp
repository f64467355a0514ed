// The measurements of `gpuvet bench`: those of the timed checks, and the kernels beside their yardsticks.
#pragma once

#include "harness/base/process/parent_link.hpp"
#include "harness/model/host_paths.hpp"
#include "harness/model/job.hpp"
#include "harness/model/snapshot.hpp"

namespace gpuvet {

struct BenchTask {
  /// "peer_copy/gpu0_gpu1", "all_reduce/1048576".
  std::string name;
  /// Its GPU or ordered pair, and seed. Only a collective needs the rest, and has one trial.
  JobSpec job;
  bool is_over_pcie = false;
  HostPaths paths;
  /// These two only for adapter_write.
  Adapter adapter;
  Snapshot host;
};
GPUVET_WIRE(BenchTask, name, job, is_over_pcie, paths, adapter, host)

struct BenchResult {
  double seconds_per_run = 0;
  std::map<std::string, double> counters;
  std::string remark;
  /// If this is set, the rest is not.
  std::string error;
};
GPUVET_WIRE(BenchResult, seconds_per_run, counters, remark, error)

/// `job` has all owned GPUs.
std::vector<BenchTask> bench_tasks(const JobSpec& job, const Snapshot& host, const HostPaths& paths);

/// The helper: takes one task, and answers each further message with a BenchResult.
int serve_bench(ParentLink& parent);

}  // namespace gpuvet
