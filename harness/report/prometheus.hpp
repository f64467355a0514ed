// Writes a report as metrics for Prometheus.
#pragma once

#include "harness/model/fleet.hpp"

namespace gpuvet {

/// For the node exporter's textfile collector. Each series of a simulated run has simulated="true".
std::string render_prometheus(const Report& report);
std::string render_prometheus(const Fleet& fleet);
/// Each series has the label `hook`, so that the file can lie beside that of a run.
std::string render_hook_metrics(const Report& report, const std::string& hook, bool has_missed_drain);

/// Whether a text from render_prometheus has the verdict `pass`.
bool says_pass(const std::string& metrics);

}  // namespace gpuvet
