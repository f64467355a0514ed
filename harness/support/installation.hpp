#pragma once

#include "harness/support/files.hpp"

namespace gpuvet {

/// Read once: the link goes stale when the program is replaced, or its mount namespace is left behind.
inline const fs::path& own_program() {
  static const auto path = fs::read_symlink("/proc/self/exe");
  return path;
}

/// Where this copy of gpuvet keeps its parts. The build tree has the same layout as an installed one.
struct Installation {
  fs::path program = own_program();

  [[nodiscard]] fs::path prefix() const { return program.parent_path().parent_path(); }
  [[nodiscard]] fs::path libraries() const { return prefix() / "lib/gpuvet"; }
  [[nodiscard]] fs::path data() const { return prefix() / "share/gpuvet"; }
  /// Outside the library path, so that the NCCL of the node or image is found first.
  [[nodiscard]] fs::path nccl() const { return libraries() / "nccl/libnccl.so.2"; }
  [[nodiscard]] fs::path minimal_image() const { return data() / "minimal-image"; }
  /// Only a build tree has this link to the toolchain's Apptainer.
  [[nodiscard]] fs::path apptainer() const { return prefix() / "libexec/gpuvet/apptainer"; }
};

}  // namespace gpuvet
