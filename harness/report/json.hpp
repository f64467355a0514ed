// Writes reports as JSON.
#pragma once

#include <string>

#include "harness/model/changes.hpp"
#include "harness/model/fleet.hpp"

namespace gpuvet {

/// As results/report.schema.json describes it.
std::string render_json(const Report& report);
std::string render_json(const Fleet& fleet);
std::string render_json(const Changes& changes);

}  // namespace gpuvet
