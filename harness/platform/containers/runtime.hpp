// What gpuvet needs of a container runtime. Each runtime is one file beside this one.
#pragma once
#include <string>
#include <vector>
#include "harness/base/clock.hpp"
#include "harness/base/process/child.hpp"
#include "harness/model/container.hpp"
#include "harness/model/modes.hpp"

namespace gpuvet {

struct Mount {
  std::string source;
  std::string destination;
  bool is_read_only = true;
};

struct LaunchOptions {
  std::vector<Mount> mounts;
  bool own_pid_namespace = false;
  /// The runtime then prints what mode_used() needs.
  bool is_verbose = false;
};

class ContainerRuntime {
 public:
  virtual ~ContainerRuntime() = default;

  /// As in mode_types.
  [[nodiscard]] virtual std::string_view name() const = 0;
  [[nodiscard]] virtual RuntimeRemedies remedies() const = 0;
  /// Gives up at the deadline, or when `cancel` is readable.
  [[nodiscard]] virtual InstalledRuntime find(Deadline deadline, int cancel) const = 0;
  /// Where the site wants images to be unpacked.
  [[nodiscard]] virtual fs::path temporary_folder() const = 0;
  /// The options without which this user cannot start this image on this machine.
  [[nodiscard]] virtual std::vector<std::string> necessary_options(const Container& container) const = 0;

  /// Starts a program of the image.
  [[nodiscard]] virtual Command command(const Container& container, Mode mode,
                                        const std::vector<std::string>& program,
                                        const LaunchOptions& options) const = 0;
  /// A line for a user to paste.
  [[nodiscard]] virtual std::string usage_line(const Container& container, Mode mode) const = 0;

  // These two read the output of a verbose start.
  [[nodiscard]] virtual Mode mode_used(const std::string& output) const = 0;
  /// With the lines that only a verbose start prints made empty.
  [[nodiscard]] virtual std::string without_debug_lines(const std::string& output) const = 0;
};

/// Apptainer and SingularityCE.
const ContainerRuntime& apptainer();

/// Throws std::logic_error for the host mode.
const ContainerRuntime& runtime_of(Mode mode);

/// A name for the image that holds in any folder.
std::string absolute_image(const std::string& image);

/// Where Container::nccl appears inside.
std::string nccl_inside(const Container& container);

/// Starts this program, in one of its helper roles, inside an image that does not hold it.
Command helper_in_container(const Container& container, Mode mode, const std::string& role,
                            LaunchOptions options);

}  // namespace gpuvet
