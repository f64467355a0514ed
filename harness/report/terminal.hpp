#pragma once

#include <string>

#include "harness/model/report.hpp"

namespace gpuvet {

/// Whether a stream is a terminal that wants colour and redrawn lines.
bool is_lively(int descriptor);

/// The line that opens a run.
std::string render_heading(const Report& report);

/// The GPUs, the checks by mode, the findings, and the verdict on the last line.
std::string render_summary(const Report& report, bool colour);

/// `text` broken into lines of at most 100 columns where it can be, each starting with `indent`.
std::string wrap(const std::string& text, const std::string& indent);

}  // namespace gpuvet
