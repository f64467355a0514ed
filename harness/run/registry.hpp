#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "gpuvet/report.hpp"

namespace gpuvet {

class Check;

/// Layers, lowest first. Checks run, and findings are listed, in this order. Trouble up to `kernel` keeps
/// later stages from running, so that a consequence cannot blame a healthy part.
enum class Stage : std::uint8_t {
  limits,
  container_runtime,
  container_launch,
  bus,
  survey,
  injection,
  module,
  libraries,
  driver,
  grant,
  cuda,
  visibility,
  health,
  leftovers,
  occupancy,
  kernel,
  memory,
  compute,
  load,
  speed,
  host_copies,
  endurance,
  links,
  peer,
  collective,
  network,
  site,
  teardown,
  framework,
  comparison,
  /// On the host, once every mode has run.
  last_look,
};

enum class Scope : std::uint8_t { node, gpu, ordered_pair };

enum class Work : std::uint8_t {
  /// Only reads the Situation.
  judging,
  /// Runs in the mode's own environment, and has its GPUs to itself.
  on_gpus,
  /// Runs on the host, with all owned GPUs, and launches the mode itself.
  launching,
};

/// The speeds of a timed check are judged once its stage is over, and its trouble blocks only other timed
/// checks.
enum class Timing : std::uint8_t {
  none,
  /// If it is slow, it runs again with the node to itself. A pair that PCIe joins counts as over_pcie.
  brief,
  /// Likewise, and never beside another one: any two may share a switch, a socket's link or host memory.
  over_pcie,
  /// It lasts for --duration, and the other GPUs' load is a part of it.
  sustained,
};

enum class Modes : std::uint8_t { all, host, containers };

enum class Occasion : std::uint8_t {
  always,
  /// Only if --only or --require names its suite.
  on_request,
  whole_node,
  multinode,
  /// For `gpuvet teardown`: in the containers if there are any, since the command may exist only there.
  user_command,
};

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

struct Advice {
  Action action = Action::fix_config;
  std::string remedy;
};

struct CheckSpec {
  Stage stage = Stage::visibility;
  Scope scope = Scope::node;
  Work work = Work::judging;
  Modes modes = Modes::all;
  Level level = Level::quick;
  Occasion occasion = Occasion::always;
  /// Globs for checks, beyond those of the stages up to `kernel`, whose trouble would only be repeated here.
  std::vector<std::string> needs;
  std::vector<Variant> variants;
  /// In seconds, unless --timeout is given.
  double timeout = 30;
  /// How many waits of that length the check times itself, to say which one ran out.
  int timed_phases = 0;
  Timing timing = Timing::none;
  /// It judges what NVML says of its GPU, so no other fault blocks it. If CUDA has no GPU, it covers NVML's.
  bool needs_only_nvml = false;
  /// Only for a site's check, whose work we do not know to be sound.
  std::optional<Advice> sites_advice;
};

struct RegisteredCheck {
  /// "peer.integrity".
  std::string family;
  CheckSpec spec;
  std::function<Check*()> make;
};

/// By stage, then by suite, then as they stand in their file.
const std::vector<RegisteredCheck>& registered_checks();

bool register_check(RegisteredCheck check);

}  // namespace gpuvet
