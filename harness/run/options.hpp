// What the user has asked of one run.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "gpuvet/report.hpp"
#include "harness/base/installation.hpp"
#include "harness/base/rendezvous.hpp"
#include "harness/model/host_paths.hpp"
#include "harness/model/modes.hpp"
#include "harness/model/profile.hpp"
#include "harness/model/site_rules.hpp"
#include "harness/model/snapshot.hpp"
#include "harness/model/user_command.hpp"
#include "harness/platform/containers/runtime.hpp"

namespace gpuvet {

enum class GpuFlag : std::uint8_t { automatic, nv, nvccli, both, none };

struct RunOptions {
  Level level = Level::standard;
  std::vector<std::string> only;
  std::vector<std::string> required;
  std::vector<std::string> skipped;
  std::optional<int> expected_gpus;
  /// Whether the health check's record knows of a GPU that this node no longer has. It may be unset.
  std::function<bool(const Snapshot&)> has_lost_a_gpu;
  /// Every GPU on the bus must be ours.
  bool whole_node = false;
  Rendezvous rendezvous;
  UserCommand command;
  NodeRules rules;
  /// The full path of the rules' file, for the report.
  std::string site_file;
  /// Selects the checks of `hook health`, in place of `only`.
  bool is_health_check = false;
  /// One of runtime_names. If it is empty, Apptainer or SingularityCE serves an image or a GPU flag.
  std::string runtime;
  /// As the runtime names it. Empty for our minimal image.
  std::string image;
  std::optional<GpuFlag> gpu_flag;
  std::vector<std::string> runtime_arguments;
  /// For each check, in seconds; otherwise each has its own.
  std::optional<double> timeout;
  /// Of sustained load, in seconds.
  std::optional<double> duration;
  /// The period at which that load is switched on and off, in seconds.
  std::optional<double> pulse;
  std::uint64_t seed = 0;
  /// The site's own, which outrank the folder's and must cover every owned GPU.
  std::vector<Profile> profiles;
  /// Their file's full path.
  std::string profile_file;
  fs::path profile_folder = Installation{}.data() / "profiles";

  HostPaths paths;
  /// For an environment that has no NCCL of its own.
  fs::path our_nccl = Installation{}.nccl();
  /// Host folders that containers must see under the same names.
  std::vector<std::string> shared_folders;
  /// The caller's temporary folders, to be removed if this process is killed.
  std::vector<std::string> temporary_folders;

  [[nodiscard]] double seconds_of_load() const { return duration.value_or(60); }

  /// Nothing where no container is asked for.
  [[nodiscard]] std::optional<GpuFlag> effective_gpu_flag() const {
    return gpu_flag || (image.empty() && runtime.empty()) ? gpu_flag : GpuFlag::automatic;
  }

  [[nodiscard]] std::vector<Mode> container_modes() const {
    const auto flag = effective_gpu_flag();
    if (!flag) return {};
    if (flag == GpuFlag::nv) return {Mode::nv};
    if (flag == GpuFlag::nvccli) return {Mode::nvccli};
    if (flag == GpuFlag::none) return {Mode::none};
    return gpu_modes_of(runtime_named(runtime).name());
  }
};

}  // namespace gpuvet
