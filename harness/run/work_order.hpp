#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/base/meeting.hpp"
#include "harness/model/host_paths.hpp"
#include "harness/model/profile.hpp"
#include "harness/model/report.hpp"
#include "harness/model/snapshot.hpp"
#include "harness/model/user_command.hpp"
#include "harness/observe/xid_watch.hpp"
#include "harness/platform/containers/container.hpp"

namespace gpuvet {

/// All that the supervisor has found out by the time a check starts.
struct Situation {
  Mode mode = Mode::host;
  /// Slurm's name for it, which a container may not know.
  std::string node;
  HostPaths paths;
  Snapshot host;
  /// The node as this mode sees it; the same as `host` in the host mode.
  Snapshot seen;
  /// Fixed on the host before any GPU work. No other GPU is given a context.
  std::vector<Gpu> owned;
  /// Another run would not let go of them.
  bool is_contested = false;
  std::optional<int> expected_gpus;
  Level level = Level::quick;
  std::uint64_t seed = 0;
  /// Of sustained load, in seconds.
  double duration = 0;
  /// Those for the owned GPUs, without their figures.
  std::vector<Profile> profiles;
  /// The NCCL, as this mode names it, for an environment that has none.
  std::string our_nccl;
  Container container;
  Launch launch;
  Meeting meeting;
  UserCommand command;
  /// Only for the comparison: the results so far of the host and of this mode.
  std::vector<CheckResult> earlier;
  /// These three only for the last look, and only if the driver worked at the start.
  std::optional<Snapshot> at_end;
  double seconds_so_far = 0;
  /// Empty if the listener was lost.
  XidsSeen xids;
};
GPUVET_WIRE(Situation, mode, node, paths, host, seen, owned, is_contested, expected_gpus, seed, our_nccl,
            container, launch, meeting, command, earlier, duration, profiles, at_end, seconds_so_far, xids,
            level)

/// One check, applied to its part of the node.
struct Assignment {
  /// "peer.integrity/gpu0_gpu3".
  std::string name;
  /// The GPU, or the ordered pair. Empty for a check of the whole node.
  std::vector<Gpu> gpus;
};
GPUVET_WIRE(Assignment, name, gpus)

/// What one worker is to do.
struct WorkOrder {
  Situation situation;
  std::vector<Assignment> assignments;
  double timeout = 0;
  /// If any, the worker keeps its contexts and waits for further orders, which may concern all of these.
  std::vector<Gpu> resident_on;
};
GPUVET_WIRE(WorkOrder, situation, assignments, timeout, resident_on)

}  // namespace gpuvet
