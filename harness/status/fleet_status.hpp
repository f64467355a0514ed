// Each node as it is now: Slurm's state, and what gpuvet's drain reasons and folders know of it.
#pragma once

#include "harness/base/process/signals.hpp"
#include "harness/platform/slurm/node_control.hpp"
#include "harness/platform/slurm/reservation_control.hpp"
#include "harness/record/node_record.hpp"

namespace gpuvet {

struct NodeStatus {
  SlurmNode node;
  /// One that is known only from the drain reason has no more than its code and that text.
  std::vector<Fault> faults;
  std::vector<Fault> waived;
  /// The node was resumed in spite of these, perhaps after a repair. No later test for them is known.
  std::vector<Fault> resumed;
  /// In seconds since 1970, or 0.
  std::int64_t last_load_test = 0;
  /// The maintenance reservation that it is in, if that is known.
  std::string reservation;

  [[nodiscard]] bool takes_jobs() const { return !node.is_out_of_service() && !node.is("MAINTENANCE"); }
  [[nodiscard]] bool is_faulty_in_service() const { return takes_jobs() && !faults.empty(); }
};

struct FleetStatus {
  /// n2 before n10.
  std::vector<NodeStatus> nodes;
  /// Without folders, no test is known.
  bool has_folders = false;
  /// Each names a file and the cause.
  std::vector<std::string> unread;
};

/// It changes nothing, and makes one request to the controller. Throws SlurmError and UsageError.
FleetStatus fleet_status(const std::vector<std::string>& folders, NodeControl& slurm,
                         Interruption& interruption);

/// One more request, and only if a node is in maintenance.
void name_reservations(FleetStatus& status, ReservationControl& slurm);

std::string render_status_text(const FleetStatus& status, std::int64_t now);
std::string render_status_json(const FleetStatus& status);

}  // namespace gpuvet
