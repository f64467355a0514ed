// Which findings take a node out of service.
#pragma once

#include "harness/model/finding.hpp"

namespace gpuvet {

/// Whether every job on this node would meet this fault, whatever the remedy is. The trouble of one job or of
/// one container mode never drains.
bool calls_for_drain(const Finding& found);

/// Whether this may only be a service that has not started yet.
bool may_pass_after_boot(const Finding& found);

}  // namespace gpuvet
