// The version of gpuvet.
#pragma once

#include <string_view>

namespace gpuvet {

inline constexpr std::string_view gpuvet_version = GPUVET_VERSION;

}  // namespace gpuvet
