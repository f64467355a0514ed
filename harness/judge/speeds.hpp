// Verdicts on measured speeds.
#pragma once

#include "harness/model/health.hpp"
#include "harness/model/network.hpp"
#include "harness/model/profile.hpp"

namespace gpuvet {

/// What a check measured on its GPU, on its ordered pair, or on all GPUs together.
struct Timed {
  CheckResult result;
  /// Empty for all together.
  std::vector<Gpu> gpus;
  std::string model;
  /// Only of a check on one GPU.
  Health settings;
  /// If the figure is that of an adapter, and not of its GPU.
  std::optional<Adapter> adapter;
};

struct SpeedReferences {
  std::vector<Profile> profiles;
  /// For a container mode: the same checks, as judged on the host.
  std::vector<CheckResult> on_host;
  /// GPUs that are not ours may be using PCIe meanwhile.
  bool shares_node = false;
  /// Under MPS or shards, another job may have started on our own GPUs.
  bool shares_gpus = false;
};

/// The results of one stage, in the same order, with their speeds' limits filled in and the slow ones set
/// back. Only results that passed are judged, or serve as siblings.
std::vector<CheckResult> judge_speeds(const std::vector<Timed>& checks, const SpeedReferences& references);

/// `second`, with the higher of the two values for each measurement: a disturbance can only lower a speed.
CheckResult better_of(const CheckResult& first, CheckResult second);

}  // namespace gpuvet
