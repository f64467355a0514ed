#include "harness/base/installation.hpp"

#include <dlfcn.h>

namespace gpuvet {

const fs::path& own_program() {
  static const auto path = fs::read_symlink("/proc/self/exe");
  return path;
}

const fs::path& own_prefix() {
  // This code lies in PREFIX/lib/gpuvet/libgpuvet.so.
  static const auto path =
      file_holding(reinterpret_cast<void*>(&file_holding)).parent_path().parent_path().parent_path();
  return path;
}

fs::path file_holding(const void* address) {
  Dl_info found{};
  dladdr(address, &found);
  return fs::weakly_canonical(fs::absolute(found.dli_fname));
}

}  // namespace gpuvet
