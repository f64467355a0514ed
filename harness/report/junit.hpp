#pragma once

#include <string>

#include "harness/model/report.hpp"

namespace gpuvet {

/// One test suite for each mode, and one test case for each check.
std::string render_junit(const Report& report);

}  // namespace gpuvet
