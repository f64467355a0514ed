#include "harness/driver/find_nccl.hpp"

#include <vector>

#include "harness/support/environment.hpp"

namespace gpuvet {
namespace {

const std::string nccl_library_name = "libnccl.so.2";

/// PyTorch's wheels keep their NCCL off the library path.
std::vector<std::string> python_copies() {
  const auto python = find_program("python3");
  if (!python) return {};
  std::vector<std::string> copies;
  const auto prefix = python->parent_path().parent_path();
  for (const auto& libraries : {prefix / "lib", prefix / "local/lib"}) {
    for (const auto& folder : list_folder(libraries).value_or(std::vector<fs::path>{})) {
      if (!folder.filename().string().starts_with("python3")) continue;
      for (const char* packages : {"site-packages", "dist-packages"}) {
        const auto copy = folder / packages / "nvidia/nccl/lib" / nccl_library_name;
        if (path_exists(copy)) copies.push_back(copy);
      }
    }
  }
  return copies;
}

std::optional<Library> load_if_usable(const std::string& name) {
  try {
    Library library{name};
    if (library.optional<void (*)()>("ncclCommInitRankConfig") != nullptr) return library;
  } catch (const LibraryError& error) {
    if (!is_absent(name, error.what())) throw;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Library> find_nccl(const std::string& ours) {
  if (auto library = load_if_usable(nccl_library_name)) return library;
  for (const auto& copy : python_copies()) {
    if (auto library = load_if_usable(copy)) return library;
  }
  return ours.empty() ? std::nullopt : load_if_usable(ours);
}

}  // namespace gpuvet
