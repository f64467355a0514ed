// Writes the page of plain text that a hardware vendor asks for.
#pragma once

#include "harness/model/report.hpp"

namespace gpuvet {

/// Errors that need a reset, a reboot or a repair, waived ones included.
std::vector<Finding> faults_for_vendor(const Report& report);

/// For a report that has at least one of those.
std::string render_ticket(const Report& report);

}  // namespace gpuvet
