#pragma once

#include <string_view>

namespace gpuvet {

inline constexpr std::string_view version = GPUVET_VERSION;

}  // namespace gpuvet
