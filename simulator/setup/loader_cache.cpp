#include "simulator/setup/loader_cache.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sched.h>
#include <sys/mount.h>

#include "harness/base/process/child.hpp"
#include "harness/base/text.hpp"

namespace gpuvet::simulator {
namespace {

void write_setting(const char* path, const std::string& value) {
  const Descriptor file{checked(open(path, O_WRONLY | O_CLOEXEC), path)};
  write_all(file.get(), value);
}

void enter_mount_namespace() {
  if (unshare(CLONE_NEWNS) != 0) {
    const auto user = geteuid();
    const auto group = getegid();
    checked(unshare(CLONE_NEWUSER | CLONE_NEWNS), "simulating containers needs user namespaces");
    write_setting("/proc/self/setgroups", "deny");
    write_setting("/proc/self/uid_map", fmt::format("{0} {0} 1", user));
    write_setting("/proc/self/gid_map", fmt::format("{0} {0} 1", group));
  }
  checked(mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr),
          "simulating containers needs a mount namespace");
}

}  // namespace

void publish_in_loader_cache(const fs::path& folder) {
  enter_mount_namespace();
  // Whatever its options, ldconfig rewrites a file in here.
  constexpr const char* own_cache = "/var/cache/ldconfig";
  if (path_exists(own_cache)) checked(mount("tmpfs", own_cache, "tmpfs", 0, nullptr), own_cache);

  const auto cache = folder / "ld.so.cache";
  const auto ldconfig = find_program("ldconfig").value_or("/sbin/ldconfig");
  const auto built = run_to_end({.words = {ldconfig, "-X", "-C", cache, folder / "lib"}}, deadline_in(60));
  if (!built.is_success()) throw std::runtime_error{"ldconfig failed: " + trim(built.output)};
  checked(mount(cache.c_str(), "/etc/ld.so.cache", nullptr, MS_BIND, nullptr),
          "cannot cover /etc/ld.so.cache");
}

}  // namespace gpuvet::simulator
