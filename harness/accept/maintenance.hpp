// The reservations that keep users' jobs off the nodes while they are tested. Each change throws SlurmError.
//
// Each is written into the journal first, and can be made twice. So after a kill, the next command takes the
// flag FLEX back, deletes the reservation that `retest` has made, and finishes a release.
#pragma once

#include <functional>

#include "harness/accept/journal.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/platform/slurm/node_control.hpp"
#include "harness/platform/slurm/reservation_control.hpp"

namespace gpuvet {

/// It is not there, or does not keep users' jobs out.
class UnusableReservation : public UsageError {
 public:
  using UsageError::UsageError;
};

/// Throws UnusableReservation unless it keeps everyone else's jobs off its nodes, now and for a while.
void require_maintenance(const Reservation& reservation);

/// When to stop testing, so that drains can be restored before the reservation ends.
double seconds_usable(const Reservation& reservation);

/// Slurm gives the nodes of a new reservation the flag MAINTENANCE up to five seconds late. Until then, a
/// health check would take a resume for the node's return to service. `pause` tells whether to go on waiting.
void await_maintenance_flag(const std::vector<std::string>& nodes, NodeControl& slurm,
                            const std::function<bool()>& pause);

/// Whether resuming would let a job start there.
bool can_be_resumed(const SlurmNode& node);

/// Whether its drain reason says more than the one that we lifted, our own text and Slurm's words on a boot.
bool has_new_words(const SlurmNode& node, const NodeRecord& record, const std::string& lifted);

/// By node, the name of the active maintenance reservation that it is in. If `only` names a reservation, that
/// one counts instead, whatever its flags. A node's own flag MAINTENANCE may outlast its reservation a
/// moment.
std::map<std::string, std::string> reservations_by_node(ReservationControl& slurm,
                                                        const std::string& only = "");

/// Lets a job in the reservation take nodes outside it too, until restore_reservation().
void make_flexible(const std::string& reservation, Journal& journal, ReservationControl& slurm);
void restore_reservation(Journal& journal, ReservationControl& slurm);

inline constexpr const char* prefix_of_own_reservations = "gpuvet-retest-";
std::string own_reservation_name(const Journal& journal);
/// Only the folder of that retest knows why its nodes were drained. Throws UsageError.
void require_no_other_retest(const std::vector<SlurmNode>& nodes, const Journal& journal,
                             ReservationControl& slurm);
/// It has no end, so that it still shields the nodes if we are killed.
void make_own_reservation(std::vector<std::string> nodes, Journal& journal, ReservationControl& slurm);
/// It stays as long as a node is resumed only for a test.
void delete_own_reservation(Journal& journal, ReservationControl& slurm);

/// Gives those that were in it. Slurm has no empty reservation, so the last node's release deletes it.
std::vector<std::string> release_nodes(const std::vector<std::string>& nodes, const std::string& reservation,
                                       Journal& journal, ReservationControl& slurm);

/// For a command that was killed, and cannot continue. Gives the nodes that it had resumed for a test.
std::vector<std::string> drain_resumed_nodes_again(Journal& journal, NodeControl& slurm);

}  // namespace gpuvet
