#pragma once

#include <string>
#include <vector>

#include "harness/base/clock.hpp"
#include "harness/base/wire.hpp"

namespace gpuvet {

/// An installed Apptainer or SingularityCE.
struct ContainerRuntime {
  /// Empty if none was found.
  std::string path;
  /// As it names itself: "apptainer version 1.4.5". Empty if it would not say.
  std::string version;
  bool is_setuid = false;
  /// What it printed, if it did not answer.
  std::string complaint;

  [[nodiscard]] bool is_apptainer() const { return version.starts_with("apptainer"); }
};
GPUVET_WIRE(ContainerRuntime, path, version, is_setuid, complaint)

/// The first `apptainer` or `singularity` on PATH, else the toolchain's. Gives up when `cancel` is readable.
ContainerRuntime find_container_runtime(Deadline deadline, int cancel);

/// The options without which this user cannot start this image on this machine at all.
std::vector<std::string> necessary_options(const ContainerRuntime& runtime, const std::string& image);

}  // namespace gpuvet
