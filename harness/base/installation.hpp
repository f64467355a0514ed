// The paths of this copy of gpuvet.
#pragma once

#include "harness/base/files.hpp"

namespace gpuvet {

/// These two are read once: they go stale when the files are replaced, or their mount namespace is left
/// behind.
const fs::path& own_program();
const fs::path& own_prefix();

/// The file of the program or library that is loaded at this address.
fs::path file_holding(const void* address);

/// Where this copy of gpuvet keeps its parts. The build tree has the same layout as an installed one.
struct Installation {
  /// A site's own program may lie anywhere.
  fs::path program = own_program();
  fs::path prefix = own_prefix();

  [[nodiscard]] fs::path stock_program() const { return prefix / "bin/gpuvet"; }
  [[nodiscard]] fs::path libraries() const { return prefix / "lib/gpuvet"; }
  [[nodiscard]] fs::path data() const { return prefix / "share/gpuvet"; }
  /// Outside the library path, so that the NCCL of the node or image is found first.
  [[nodiscard]] fs::path nccl() const { return libraries() / "nccl/libnccl.so.2"; }
  [[nodiscard]] fs::path minimal_image() const { return data() / "minimal-image"; }
  /// Only a build tree has these links to the toolchain's container runtimes.
  [[nodiscard]] fs::path bundled(const std::string& name) const { return prefix / "libexec/gpuvet" / name; }
};

}  // namespace gpuvet
