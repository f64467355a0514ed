// Names the root cause in logs and dumps.
#pragma once

#include "harness/base/process/signals.hpp"
#include "harness/model/report.hpp"

namespace gpuvet {

/// Reads the files as one story; "-" is standard input. Throws UsageError for one that is no readable text.
Report explain_logs(const std::vector<std::string>& files, Interruption& interruption);

}  // namespace gpuvet
