// Writes the manual's page of symptoms and causes.
#pragma once

#include <string>

namespace gpuvet {

/// docs/symptoms.md: each finding of the catalogue, with the lines of a log that show it.
std::string render_symptoms();

}  // namespace gpuvet
