// What a check declares about itself. The order of the checks, and what blocks what, follow from this.
#pragma once
#include <optional>
#include <string>
#include <vector>
#include "harness/judge/saved_node.hpp"
#include "harness/run/scopes.hpp"

namespace gpuvet {

enum class Role : std::uint8_t {
  /// It runs only if it is selected.
  ordinary,
  /// Every check of another role needs it, and it always runs.
  foundation,
  /// Every check that gives the GPUs work needs it, and it runs whenever one of those does.
  before_gpu_work,
  /// It runs on the host after all modes, whenever the GPUs were given work.
  after_run,
};

/// What a check can ask for besides the snapshots and the run's settings.
enum class Input : std::uint8_t { container, launch, earlier_results, last_look };

enum class Work : std::uint8_t {
  /// Only judges what the supervisor has already observed.
  judging,
  /// Runs in the mode's own environment, but needs no GPU. On the host, no fault blocks it.
  without_gpus,
  /// Runs in the mode's own environment, and has its GPUs to itself.
  on_gpus,
  /// Runs on the host, with all owned GPUs, and launches the mode itself.
  launching,
};

/// The speeds of a timed check are judged once its step is over, and its failure blocks only other timed
/// checks.
enum class Timing : std::uint8_t {
  none,
  /// If it is slow, it runs again with the node to itself. A pair that PCIe joins counts as over_pcie.
  brief,
  /// Likewise, and never beside another one: any two may share a switch, a socket's link or host memory.
  over_pcie,
  /// It lasts for --duration, and the other GPUs' load is a part of it.
  sustained,
  /// All its instances share one worker, which times them at the same moment. None runs again alone.
  together,
};

enum class Modes : std::uint8_t { all, host, containers };

enum class Precondition : std::uint8_t {
  always,
  /// Only if --only or --require names its suite. With --image it is tried anyway, and can then only warn.
  on_request,
  whole_node,
  multinode,
  /// For `gpuvet teardown`: in the containers if there are any, since the command may exist only there.
  user_command,
  /// If the site file asks something of this node. Then it runs even if it is not selected.
  requirements,
  /// Once for each of the site file's commands, under that command's name.
  site_command,
};

/// Whether `hook health` runs it. It runs every foundation, and every check that works without GPUs, anyway.
enum class InHealthCheck : std::uint8_t { no, too, only };

/// A named case of a node-wide check, which becomes the part of its name.
struct Variant {
  std::string name;
  Modes modes = Modes::all;
  std::vector<std::string> needs;
  /// Below the level `long`, the selected variants of one team share the GPUs out and run side by side,
  /// if each then has `fewest_gpus`.
  std::string team;
  std::size_t fewest_gpus = 1;
};

struct SiteRemedy {
  Action action = Action::fix_config;
  std::string remedy;
};

struct CheckSpec {
  Scope on = nullptr;
  Role role = Role::ordinary;
  Work work = Work::judging;
  Modes modes = Modes::all;
  Level level = Level::quick;
  Precondition condition = Precondition::always;
  /// Checks or suites that must not have failed on this check's parts, besides those that the roles add. What
  /// they need, it needs too.
  std::vector<std::string> needs;
  /// Checks or suites that only run earlier.
  std::vector<std::string> after;
  /// A check whose step and worker this one shares.
  std::string with;
  std::vector<Input> uses;
  std::vector<Variant> variants;
  /// In seconds, unless --timeout is given.
  double timeout = 30;
  /// How many waits of that length the check times itself, to say which one ran out.
  int timed_phases = 0;
  Timing timing = Timing::none;
  /// It judges what NVML or the kernel says of its part, so no other fault blocks it. If CUDA has no GPU,
  /// it covers NVML's.
  bool runs_despite_other_faults = false;
  /// Otherwise only a failure or an inconclusive result blocks the checks that need it.
  bool blocks_when_skipped = false;
  InHealthCheck in_health_check = InHealthCheck::no;
  /// If it is set, `explain` judges dumps and snapshots with it.
  DumpJudge on_dumps = nullptr;
  /// Of the checks that it needs: those that do not block it by finding wrong data, since an SM may be the
  /// cause.
  std::vector<std::string> runs_despite_wrong_data_in;
  /// Its kernels have met little hardware. A crash or a hang fails it only if it has passed on an identical
  /// GPU.
  bool is_unproven = false;
  /// It runs while the other checks of its step have the same GPUs, with contexts of its own.
  bool runs_beside_others = false;
  /// Only for a site's check, whose work we do not know to be correct.
  std::optional<SiteRemedy> site_remedy;

  [[nodiscard]] bool uses_gpus() const { return work == Work::on_gpus || work == Work::launching; }
  [[nodiscard]] bool runs_inside_mode() const { return work == Work::on_gpus || work == Work::without_gpus; }
};

}  // namespace gpuvet
