// Reads and writes the files that hold records. They steer a program that may drain and resume nodes.
#pragma once

#include "harness/base/files.hpp"
#include "harness/base/wire.hpp"

namespace gpuvet {

/// Where the shipped hooks keep a node's record.
inline constexpr const char* usual_state_folder = "/var/lib/gpuvet";

/// Makes the folder, and gives its canonical path. From then on, this process makes no file that another user
/// can write. Throws UsageError, with the remedy, if another user can change the folder.
fs::path trusted_folder(const fs::path& folder);

/// Throws std::exception for a file that is damaged, too large or too deeply nested.
Message read_record_file(const fs::path& file);
/// It is on the disk when this returns. Throws std::system_error.
void write_record_file(const fs::path& file, const Message& object);

/// Gives the new name. An earlier damaged file is kept too.
fs::path set_aside_as_damaged(const fs::path& file);

}  // namespace gpuvet
