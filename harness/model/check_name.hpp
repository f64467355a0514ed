// A check's name is SUITE.CHECK, or SUITE.CHECK/PART.
#pragma once

#include <fnmatch.h>

#include <algorithm>
#include <string>
#include <vector>

namespace gpuvet {

inline std::string suite_of(const std::string& name) { return name.substr(0, name.find('.')); }
inline std::string family_of(const std::string& name) { return name.substr(0, name.find('/')); }

/// A glob may stand for the whole name, for the name without its part, or for the suite.
inline bool glob_matches(const std::string& glob, const std::string& name) {
  return std::ranges::any_of(
      std::vector{name, family_of(name), suite_of(name)},
      [&](const std::string& form) { return fnmatch(glob.c_str(), form.c_str(), FNM_CASEFOLD) == 0; });
}

inline bool any_glob_matches(const std::vector<std::string>& globs, const std::string& name) {
  return std::ranges::any_of(globs, [&](const std::string& glob) { return glob_matches(glob, name); });
}

}  // namespace gpuvet
