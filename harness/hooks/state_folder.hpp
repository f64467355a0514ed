// Keeps a health check's state in a folder on the node.
//
// One health check at a time holds the lock, and only that one writes the state. The prolog, the epilog, a
// retest and a second health check never wait for it. Each leaves a note, which the next health check takes
// in.
#pragma once

#include <functional>
#include <map>

#include "harness/base/descriptor.hpp"
#include "harness/base/files.hpp"
#include "harness/hooks/hook_state.hpp"

namespace gpuvet {

class StateFolder {
 public:
  /// Makes the folder. Throws std::runtime_error if another user can change it.
  StateFolder(const fs::path& folder, std::string node, bool is_simulated);

  /// Tells whether this call is the only one. If not, write() leaves a note.
  bool lock();
  /// With the notes taken in. A file that is damaged, or that another user can change, is set aside, and
  /// `warn` is told.
  HookState read(const std::function<void(const std::string&)>& warn);
  /// The same for a reader that has no lock. It changes no file, and throws std::exception for a bad one.
  [[nodiscard]] HookState peek() const;
  /// Throws std::system_error.
  void write(const HookState& state);

 private:
  [[nodiscard]] bool is_ours(const NodeRecord& record) const;
  /// For a folder in which another node has the plain name.
  [[nodiscard]] fs::path own_file() const;
  [[nodiscard]] std::vector<fs::path> notes() const;
  void take_in_notes(HookState& state, const std::function<void(const std::string&)>& warn);

  fs::path folder_;
  std::string node_;
  bool is_simulated_;
  /// The note's, until the lock is held.
  fs::path file_;
  Descriptor lock_;
  /// With their text. They are removed once the state is on the disk, unless they have changed since.
  std::map<fs::path, std::optional<std::string>> notes_taken_in_;
};

}  // namespace gpuvet
