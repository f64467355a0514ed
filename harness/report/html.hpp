// Writes reports as HTML pages.
#pragma once

#include "harness/base/files.hpp"
#include "harness/model/fleet.hpp"

namespace gpuvet {

/// One file that needs no other, and no network.
std::string render_html(const Report& report);

/// It links to those nodes' own pages that the fleet's folder has.
std::string render_html(const Fleet& fleet, const fs::path& folder);

}  // namespace gpuvet
