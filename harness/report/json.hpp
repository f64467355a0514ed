#pragma once

#include <string>

#include "harness/model/report.hpp"

namespace gpuvet {

/// As results/report.schema.json describes it.
std::string render_json(const Report& report);

}  // namespace gpuvet
