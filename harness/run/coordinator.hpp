// The process that starts and stops the workers of one mode.
#pragma once

#include "harness/base/process/parent_link.hpp"

namespace gpuvet {

/// Starts and stops one mode's workers for the supervisor, and passes their messages on, so that a container
/// starts once. It never loads a GPU library. When the supervisor goes, it ends them all.
///
/// Receives {shm_folder, temporary_folders} first, then {start, role, task}, {tell, message} or {stop}.
/// Sends {ready} first, then {worker, message} or {worker, exit_status, output}.
int coordinate(ParentLink& supervisor);

}  // namespace gpuvet
