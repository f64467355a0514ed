#include "simulator/node/clients.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <atomic>
#include <chrono>
#include <fstream>

namespace gpuvet::simulator {
namespace {

constexpr std::chrono::milliseconds deferred_release{250};

struct flock byte_of(int slot, short type) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = slot, .l_len = 1};
}

bool is_locked(const Descriptor& file, int slot) {
  auto lock = byte_of(slot, F_WRLCK);
  return fcntl(file.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

/// A dead client's memory stays if it leaks, and for a while where the driver defers closing.
bool still_counts(const State& state, Client& dead) {
  if (dead.bytes == 0) return false;
  if (dead.leaks) return true;
  if (state.behaves("memory_release", "prompt")) return false;
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  std::int64_t since = 0;
  std::atomic_ref{dead.dead_since}.compare_exchange_strong(since, now.count());
  return since == 0 || now - std::chrono::nanoseconds{since} < deferred_release;
}

}  // namespace

Descriptor open_device_file(const std::string& name) {
  return Descriptor{open((node_folder() + "/dev/" + name).c_str(), O_RDWR | O_CLOEXEC)};
}

Descriptor open_gpu_file(const State& state, int position) {
  const auto path = node_folder() + "/dev/nvidia" + std::to_string(state.gpu(position).minor);
  // It may lead to a device with no driver behind it, which a device cgroup governs but nobody can open.
  if (access(path.c_str(), R_OK | W_OK) != 0) return Descriptor{};
  return Descriptor{open(path.c_str(), O_PATH | O_CLOEXEC)};
}

Descriptor open_client_table(int position) {
  return Descriptor{
      open((node_folder() + "/clients/" + std::to_string(position)).c_str(), O_RDWR | O_CLOEXEC)};
}

Client* add_client(State& state, int position, int instance, const Descriptor& table) {
  for (int slot = 0; Client& client : state.gpu(position).clients) {
    auto lock = byte_of(slot++, F_WRLCK);
    if (client.in_use && still_counts(state, client)) continue;
    if (fcntl(table.get(), F_OFD_SETLK, &lock) != 0) continue;
    client = {.pid_namespace = own_pid_namespace(), .pid = getpid(), .instance = instance, .in_use = true};
    return &client;
  }
  return nullptr;
}

Occupancy occupancy_of(State& state, int position, int instance) {
  // A description of its own, since a lock never conflicts with the description that holds it.
  const auto file = open_client_table(position);
  Occupancy occupancy;
  for (int next = 0; Client& client : state.gpu(position).clients) {
    const int slot = next++;
    if (!client.in_use || (instance >= 0 && client.instance != instance)) continue;
    const bool is_live = is_locked(file, slot);
    if (is_live) {
      client.dead_since = 0;
      occupancy.live.push_back(&client);
    }
    if (is_live || still_counts(state, client)) occupancy.used_bytes += client.bytes;
  }
  return occupancy;
}

std::uint64_t own_pid_namespace() {
  struct stat status{};
  return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

Mode mode_of_library(const void* symbol) {
  Dl_info library{};
  dladdr(symbol, &library);
  const std::string_view path = library.dli_fname;
  if (path.starts_with("/.singularity.d/libs/")) return Mode::nv;
  if (path.starts_with(node_folder())) return Mode::host;
  const char* named = std::getenv(mode_variable);
  if (named == nullptr) return Mode::nvccli;
  return std::string_view{named} == format_as(Mode::cdi) ? Mode::cdi : Mode::enroot;
}

bool is_granted(const State& state, int position) {
  if (!open_gpu_file(state, position).is_open()) return false;
  std::ifstream exposed{std::string{"/"} + exposed_gpus_file};
  if (!exposed) return true;
  for (int listed = 0; exposed >> listed;) {
    if (listed == position) return true;
  }
  return false;
}

}  // namespace gpuvet::simulator
