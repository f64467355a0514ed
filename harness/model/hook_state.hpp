// What one health check leaves for the next.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "harness/model/snapshot.hpp"

namespace gpuvet {

/// The node as a health check saw it.
struct EarlierLook {
  /// Times are in seconds since 1970.
  std::int64_t time = 0;
  KernelView kernel;
  NvmlView nvml;
  HostView host;
  NetworkView network;
};
GPUVET_STORED(EarlierLook, time, kernel, nvml, host, network)

/// A fault that shows only once, such as an Xid.
struct PendingFault {
  std::string code;
  std::string message;
};
GPUVET_STORED(PendingFault, code, message)

struct HookState {
  /// The next three hold only until the node boots again.
  std::string boot_id;
  std::optional<EarlierLook> look;
  /// The number of the first message in the kernel's log that has not been read.
  std::optional<std::uint64_t> next_message;
  bool driver_hung = false;

  int passes_in_a_row = 0;
  /// When the health check drained the node, within the last seven days.
  std::vector<std::int64_t> drains;
  /// The reason that it gave, as long as the node has it.
  std::string drain_reason;
  /// Those for which the node is still to be drained.
  std::vector<PendingFault> pending;
};
GPUVET_STORED(HookState, boot_id, look, next_message, driver_hung, passes_in_a_row, drains, drain_reason,
              pending)

}  // namespace gpuvet
