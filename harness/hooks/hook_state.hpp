// What one health check leaves for the next.
#pragma once

#include "harness/model/earlier_look.hpp"
#include "harness/record/node_record.hpp"

namespace gpuvet {

struct HookState {
  NodeRecord record;

  /// The next three hold only until the node boots again.
  std::optional<EarlierLook> look;
  /// The number of the first message in the kernel's log that has not been read.
  std::optional<std::uint64_t> next_message;
  /// The last call saw these, and had no time to look again.
  std::vector<Fault> suspects;

  /// Ports as they were before their rate fell, in an earlier boot.
  std::vector<Adapter> slowed_ports;
  /// Only in the note of a retest: the faults that its pass closes, as the record had them before.
  std::vector<Fault> cleared;

  /// As in the node's `Gres=`, when Slurm was last asked.
  std::optional<int> gpus_in_slurm;
  /// A call has had --drain, so no call without it may take a fault for dealt with.
  bool is_used_to_drain = false;
  /// Of the last site file that could be read.
  double max_drained_percent = 10;
};
GPUVET_STORED(HookState, record, look, next_message, suspects, gpus_in_slurm, is_used_to_drain,
              max_drained_percent, slowed_ports, cleared)

/// From the object of a `health.json` of any release. Throws std::exception for one that is damaged.
HookState hook_state_from(const Message& stored);
Message stored_form_of(const HookState& state);

}  // namespace gpuvet
