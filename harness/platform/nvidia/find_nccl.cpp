#include "harness/platform/nvidia/find_nccl.hpp"

#include "harness/platform/nvidia/python_libraries.hpp"

namespace gpuvet {
namespace {

const std::string nccl_library_name = "libnccl.so.2";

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
  for (const auto& copy : python_copies_of("nvidia/nccl/lib/" + nccl_library_name)) {
    if (auto library = load_if_usable(copy)) return library;
  }
  return ours.empty() ? std::nullopt : load_if_usable(ours);
}

}  // namespace gpuvet
