#pragma once

#include "harness/diagnose/logs/log_context.hpp"

namespace gpuvet {

/// The findings, root cause first. What only followed from it becomes its evidence, so as to blame no healthy
/// part.
std::vector<Finding> weigh(std::vector<Sighting> sightings, const Circumstances& circumstances);

}  // namespace gpuvet
