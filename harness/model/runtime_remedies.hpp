// The remedies that depend on the container runtime. They take the place of the catalogue's own.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "harness/model/finding.hpp"

namespace gpuvet {

/// `runtime` is "apptainer", "podman", "enroot" or "docker". Nothing where the catalogue's remedy fits.
std::optional<std::string> remedy_under(std::string_view runtime, std::string_view code);

/// Replaces the catalogue's remedy. One that a judge or a rule has chosen stays.
void fit_remedy_to(std::string_view runtime, Finding& found);

}  // namespace gpuvet
