// What the text of a script tells of gpuvet's hooks. No shell is run, so only plain paths are seen.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/diagnose/audit/release.hpp"

namespace gpuvet {

/// One of the scripts that gpuvet ships, or a copy of it.
struct HookScript {
  /// The key of slurm.conf that it is written for, such as "Prolog".
  std::string key;
  /// Unset in a copy from the sources, which has no number yet.
  std::optional<Release> release;
  /// What its setting `gpuvet` holds.
  std::string program;
  /// Without that setting, it looks for the program in its own tree and then in these folders.
  std::vector<std::string> usual_folders;
};

/// Unset for a site's own script.
std::optional<HookScript> as_hook_script(const std::string& text);

Release release_of_this_program();

/// The absolute paths that stand outside comments, each once.
std::vector<std::string> paths_in_script(const std::string& text);

/// Whether the script asks if the file is there, as in `[ -x PATH ]`.
bool tests_for_file(const std::string& text, const std::string& path);

}  // namespace gpuvet
