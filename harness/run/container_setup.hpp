// The containers of one run: their folder, their image, and that nothing of them stays behind.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/base/files.hpp"
#include "harness/model/container.hpp"
#include "harness/model/snapshot.hpp"
#include "harness/platform/containers/runtime.hpp"
#include "harness/run/options.hpp"

namespace gpuvet {

class ContainerSetup {
 public:
  /// Starts nothing. Trouble with the temporary folder goes into the container.
  explicit ContainerSetup(const RunOptions& options);
  ContainerSetup(const ContainerSetup&) = delete;
  ContainerSetup& operator=(const ContainerSetup&) = delete;
  /// Removes the run's containers, and ends the processes that the runtime has left.
  ~ContainerSetup();

  [[nodiscard]] const Container& container() const { return container_; }
  [[nodiscard]] const ContainerRuntime& runtime() const { return runtime_; }
  /// For the process that cleans up if this one is killed. Empty if there is nothing to run.
  [[nodiscard]] std::optional<Command> clean_up() const;

  /// Asks the runtime for its version, and fetches or unpacks the image. Gives the launch that failed, if
  /// the image could not be had. Gives up when `cancel` is readable.
  std::optional<Launch> prepare(const Snapshot& host, const std::vector<Gpu>& gpus, int cancel);

  /// The device cgroup of a container that is now running outside the job's. Otherwise empty.
  [[nodiscard]] static std::string escaped_cgroup();

 private:
  const RunOptions& options_;
  const ContainerRuntime& runtime_;
  std::optional<ScratchFolder> folder_;
  Container container_;
  std::vector<pid_t> earlier_children_;
  bool has_used_runtime_ = false;
};

}  // namespace gpuvet
