#include "harness/platform/nvidia/python_libraries.hpp"

#include "harness/base/environment.hpp"

namespace gpuvet {

std::vector<std::string> python_copies_of(const std::string& file) {
  const auto python = find_program("python3");
  if (!python) return {};
  std::vector<std::string> copies;
  const auto prefix = python->parent_path().parent_path();
  for (const auto& libraries : {prefix / "lib", prefix / "local/lib"}) {
    for (const auto& folder : list_folder(libraries).value_or(std::vector<fs::path>{})) {
      if (!folder.filename().string().starts_with("python3")) continue;
      for (const char* packages : {"site-packages", "dist-packages"}) {
        const auto copy = folder / packages / file;
        if (path_exists(copy)) copies.push_back(copy);
      }
    }
  }
  return copies;
}

}  // namespace gpuvet
