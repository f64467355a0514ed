#pragma once

#include "harness/platform/containers/container.hpp"
#include "harness/run/options.hpp"

namespace gpuvet {

/// Makes `scratch`, and copies the minimal image there if the options name none. Where there is no room,
/// `scratch` stays empty and the result says why.
Container make_room_for_container(const RunOptions& options, std::optional<ScratchFolder>& scratch);

/// Fills in the rest. `hosts_nccl` serves where we ship none.
void equip_container(Container& container, ContainerRuntime runtime, const RunOptions& options,
                     const std::string& hosts_nccl);

}  // namespace gpuvet
