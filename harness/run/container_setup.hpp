// Prepares the container in which a run's container modes start.
#pragma once
#include <optional>
#include <string>
#include "harness/base/files.hpp"
#include "harness/model/container.hpp"
#include "harness/platform/containers/runtime.hpp"
#include "harness/run/options.hpp"

namespace gpuvet {

/// Makes `scratch`, and copies the minimal image there if the options name no image. Where there is no room,
/// `scratch` stays empty and the result says why.
Container make_room_for_container(const ContainerRuntime& runtime, const RunOptions& options,
                                  std::optional<ScratchFolder>& scratch);

/// Fills in the rest, once the runtime has been found. `hosts_nccl` serves where we ship none.
void complete_container(Container& container, const ContainerRuntime& runtime, const RunOptions& options,
                        const std::string& hosts_nccl);

}  // namespace gpuvet
