// Who holds which GPU's memory. As in the real driver, that lasts until the last copy of an open device file
// is closed, whatever became of the process: a client is alive while its byte of the GPU's table is locked,
// and forked children inherit the lock along with the device file.
#pragma once

#include <vector>

#include "harness/base/descriptor.hpp"
#include "simulator/node/state.hpp"

namespace gpuvet::simulator {

/// A file of the node's /dev, such as "nvidiactl".
Descriptor open_device_file(const std::string& name);
Descriptor open_gpu_file(const State& state, int position);
Descriptor open_client_table(int position);

/// A new client, which lives as long as `table` or a copy of it stays open. Null if the table is full.
Client* add_client(State& state, int position, int instance, const Descriptor& table);

struct Occupancy {
  std::vector<const Client*> live;
  /// Leaked memory included.
  std::uint64_t used_bytes = 0;
};

/// Of one MIG instance, or of the whole GPU for a negative `instance`.
Occupancy occupancy_of(State& state, int position, int instance);

std::uint64_t own_pid_namespace();

/// How the driver reached this process, told by where the library that holds `symbol` lies.
Mode mode_of_library(const void* symbol);

/// Whether this process may use a GPU: its file opens, and a contained --nvccli was asked to expose it.
bool is_granted(const State& state, int position);

/// The stand-in nvidia-container-cli lists in this file of the container the GPUs that it exposed.
inline constexpr const char* exposed_gpus_file = "etc/gpuvet-exposed-gpus";

/// Podman and Enroot put the libraries where --nvccli does, so their configuration names the mode in this.
inline constexpr const char* mode_variable = "GPUVET_SIMULATED_MODE";

}  // namespace gpuvet::simulator
