// A Reading in a saved snapshot.
#pragma once

#include "harness/base/wire.hpp"
#include "harness/model/health.hpp"

namespace gpuvet {

/// A number, or "unsupported", "not permitted" or "not in this source", or {"error": NVML's code}.
void to_json(Message& json, const Reading& reading);
void from_json(const Message& json, Reading& reading);

}  // namespace gpuvet
