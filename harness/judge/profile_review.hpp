// Remarks on a site's profile that does less than its writer meant.
#pragma once

#include "harness/model/profile.hpp"

namespace gpuvet {

/// Sentences about those of a site's figures that judged less in this run than their writer will have meant.
std::vector<std::string> remarks_on_profiles(const std::vector<Profile>& profiles, const Report& report);

}  // namespace gpuvet
