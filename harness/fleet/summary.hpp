// From nodes' reports to a fleet's verdict.
#pragma once

#include "harness/model/fleet.hpp"

namespace gpuvet {

NodeResult summarise(const Report& report);

/// Sorts the nodes, and sets the outliers, the verdict and its reason.
void conclude(Fleet& fleet);

}  // namespace gpuvet
