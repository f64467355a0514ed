#include "harness/platform/library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <filesystem>

namespace gpuvet {

Library::Library(const std::string& name) : handle_{dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)} {
  if (handle_ == nullptr) throw LibraryError{dlerror()};
  link_map* loaded = nullptr;
  dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&loaded));
  path_ = std::filesystem::weakly_canonical(loaded->l_name);
}

void* Library::find(const char* symbol) const { return dlsym(handle_, symbol); }

bool is_absent(const std::string& name, const std::string& loader_message) {
  return loader_message.starts_with(name + ": cannot open shared object file");
}

}  // namespace gpuvet
