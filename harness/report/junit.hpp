// Writes reports as JUnit XML.
#pragma once

#include <string>

#include "harness/model/fleet.hpp"

namespace gpuvet {

/// One test suite for each mode, and one test case for each check.
std::string render_junit(const Report& report);
/// One test suite, with one test case, for each node.
std::string render_junit(const Fleet& fleet);

}  // namespace gpuvet
