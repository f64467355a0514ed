// Takes private names out of a log or a report.
#pragma once

#include <string>

#include "harness/base/process/signals.hpp"

namespace gpuvet {

/// A log, or a JSON report, with aliases in place of what could identify a site or a person. One name gets
/// one alias throughout. Colour codes are dropped, since they can split a name. A signal cuts it short.
std::string redact(std::string_view text, Interruption& interruption);

}  // namespace gpuvet
