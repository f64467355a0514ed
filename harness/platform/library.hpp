// Loads a vendor's library with dlopen.
#pragma once

#include <stdexcept>
#include <string>

namespace gpuvet {

class LibraryError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A vendor library, loaded for the rest of the process's life: these do not survive being unloaded.
class Library {
 public:
  /// Throws LibraryError with the loader's message.
  explicit Library(const std::string& name);

  /// The file behind all links, whose name carries the version.
  [[nodiscard]] const std::string& path() const { return path_; }

  /// Null if the library is too old to have it.
  template <typename Function>
  Function optional(const char* symbol) const {
    return reinterpret_cast<Function>(find(symbol));
  }
  template <typename Function>
  Function required(const char* symbol) const {
    if (find(symbol) == nullptr) throw LibraryError{path_ + " lacks " + symbol};
    return optional<Function>(symbol);
  }

 private:
  [[nodiscard]] void* find(const char* symbol) const;

  void* handle_;
  std::string path_;
};

/// Whether a loader's message says that the library `name` itself was not found.
bool is_absent(const std::string& name, const std::string& loader_message);

}  // namespace gpuvet
