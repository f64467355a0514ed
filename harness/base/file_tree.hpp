// Reads a machine's files under another root folder.
#pragma once

#include "harness/base/files.hpp"

namespace gpuvet {

/// A machine's files, which may be a copy under another folder.
struct FileTree {
  fs::path root = "/";

  [[nodiscard]] bool is_live() const { return root == "/"; }

  /// Where the machine's absolute path lies here. In a copy, no link and no ".." leads out of the root.
  [[nodiscard]] fs::path locate(const fs::path& path) const;
  /// Unlike path_exists, this is true where the answer cannot be had, so that reading then says why.
  [[nodiscard]] bool may_have(const fs::path& path) const;
  /// Without a BOM. Throws UsageError, which names the file, for anything but a text file of at most 4 MiB.
  [[nodiscard]] std::string read(const fs::path& path) const;
};

}  // namespace gpuvet
