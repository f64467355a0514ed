#include "harness/platform/containers/minimal_image.hpp"

#include <dlfcn.h>

#include "harness/base/installation.hpp"
#include "harness/base/pattern.hpp"
#include "harness/base/process/child.hpp"
#include "harness/base/text.hpp"

namespace gpuvet {
namespace {

/// A plain copy of a tree without write permissions could not even be filled.
void copy_as_writable(const fs::path& source, const fs::path& target) {
  if (fs::is_symlink(source)) return fs::copy_symlink(source, target);
  if (fs::is_regular_file(source)) {
    fs::copy_file(source, target);
    return fs::permissions(target, fs::perms::owner_write, fs::perm_options::add);
  }
  fs::create_directory(target);
  for (const auto& entry : fs::directory_iterator{source})
    copy_as_writable(entry, target / entry.path().filename());
}

/// A site's program may have been linked with a newer glibc than ours. The one that runs it here will do.
void give_it_the_hosts_glibc(const fs::path& image) {
  const auto hosts = file_holding(dlsym(RTLD_DEFAULT, "gnu_get_libc_version")).parent_path();
  for (const auto& library : fs::directory_iterator{image / "usr/lib64"}) {
    const auto own = hosts / library.path().filename();
    if (library.is_regular_file() && path_exists(own))
      fs::copy_file(own, library, fs::copy_options::overwrite_existing);
  }
}

}  // namespace

fs::path private_minimal_image(const fs::path& folder) {
  const Installation here;
  if (!path_exists(here.minimal_image())) return here.minimal_image();
  auto copy = folder / "minimal-image";
  copy_as_writable(fs::canonical(here.minimal_image()), copy);
  if (here.program != here.stock_program()) give_it_the_hosts_glibc(copy);
  return copy;
}

void add_hosts_shell(const fs::path& image) {
  if (!path_exists(image)) return;
  give_it_the_hosts_glibc(image);
  fs::create_directory_symlink("usr/bin", image / "bin");
  fs::copy_file("/bin/sh", image / "usr/bin/sh");
  static const Pattern needed{R"((\S+) => (/.*) \(0x)"};
  Command list{.words = {"/bin/sh"}};
  list.environment["LD_TRACE_LOADED_OBJECTS"] = "1";
  for (const auto& line : split(run_to_end(list, deadline_in(10)).output, '\n')) {
    if (std::string name, path; needed.in(line, &name, &path))
      fs::copy_file(path, image / "usr/lib64" / name, fs::copy_options::skip_existing);
  }
}

}  // namespace gpuvet
