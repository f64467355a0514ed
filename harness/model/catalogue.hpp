#pragma once

#include <span>
#include <string>
#include <string_view>

#include "harness/model/finding.hpp"

namespace gpuvet {

struct CatalogueEntry {
  std::string_view code;
  Action action;
  std::string_view meaning;
  std::string_view remedy;
};

std::span<const CatalogueEntry> catalogue();

/// An error with the catalogue's action and remedy. Throws std::logic_error for an unknown code.
Finding finding(std::string_view code, std::string message);

}  // namespace gpuvet
