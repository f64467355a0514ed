#pragma once

#include <string>
#include <vector>

#include "gpuvet/report.hpp"
#include "harness/base/process/child.hpp"
#include "harness/platform/containers/runtime.hpp"

namespace gpuvet {

/// How to start this program inside an image that does not hold it.
struct Container {
  ContainerRuntime runtime;
  std::string image;
  bool is_minimal_image = false;
  /// For `exec`: those that this machine needs, then the user's.
  std::vector<std::string> options;
  /// Host folders that the container sees under the same names.
  std::vector<std::string> shared_folders;
  /// The NCCL, on the host, for an image that has none.
  std::string nccl;
  /// Where the runtime unpacks images. A killed runtime cannot clean up, so this folder is ours.
  std::string scratch;
  /// Why there is none, as "No space left on device".
  std::string scratch_trouble;

  /// Where `nccl` appears inside.
  [[nodiscard]] std::string nccl_inside() const;

  /// `verbose` has the runtime say which GPU mechanism it uses.
  [[nodiscard]] Command helper_command(Mode mode, const std::string& role,
                                       const std::vector<std::string>& more_options,
                                       bool verbose = false) const;

  /// Starts a program of the image.
  [[nodiscard]] Command command(Mode mode, const std::vector<std::string>& more_options,
                                const std::vector<std::string>& program) const;

  /// A line for a user to paste.
  [[nodiscard]] std::string usage_line(Mode mode) const;
};
GPUVET_WIRE(Container, runtime, image, is_minimal_image, options, shared_folders, nccl, scratch,
            scratch_trouble)

/// How one mode's launch went.
struct Launch {
  bool started = false;
  /// Empty if it started, or neither started nor ended in time.
  std::optional<ExitStatus> exit_status;
  double seconds = 0;
  std::string output;
  /// Under --gpu-flag auto, once the other flag is known to work.
  bool is_optional = false;
};
GPUVET_WIRE(Launch, started, exit_status, seconds, output, is_optional)

/// A name for the image that holds in any folder.
std::string absolute_image(const std::string& image);

/// The --mount option for any path; --bind cannot take a colon or a comma.
std::string mount_option(const std::string& source, const std::string& destination, bool read_only);

}  // namespace gpuvet
