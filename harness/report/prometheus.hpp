// Writes a report as metrics for Prometheus.
#pragma once

#include "harness/model/report.hpp"

namespace gpuvet {

/// For the node exporter's textfile collector. Each series of a simulated run has simulated="true".
std::string render_prometheus(const Report& report);

/// Whether a text from render_prometheus has the verdict `pass`.
bool says_pass(const std::string& metrics);

}  // namespace gpuvet
