#include "harness/platform/slurm/reservation_control.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <thread>

#include "harness/base/hostlist.hpp"
#include "harness/base/text.hpp"

namespace gpuvet {
namespace {

/// Slurm keeps a reservation until its jobs have ended.
constexpr double seconds_for_jobs_to_leave = 30;

}  // namespace

std::optional<Reservation> ScontrolReservations::find(const std::string& name) {
  try {
    auto found = slurm_.reservation(name);
    if (found.name != name) return std::nullopt;
    return found;
  } catch (const SlurmError& error) {
    if (!contains(error.what(), "not found")) throw;
    return std::nullopt;
  }
}

std::vector<Reservation> ScontrolReservations::all() {
  std::vector<Reservation> reservations;
  for (const auto& line : split(slurm_.call({"scontrol", "--oneliner", "show", "reservation"}), '\n')) {
    if (line.starts_with("ReservationName=")) reservations.push_back(parse_reservation(line));
  }
  return reservations;
}

void ScontrolReservations::create_for_maintenance(const std::string& name,
                                                  const std::vector<std::string>& nodes) {
  slurm_.call({"scontrol", "create", "reservation", "ReservationName=" + name,
               "Nodes=" + compress_hostlist(nodes), fmt::format("Users={}", geteuid()), "StartTime=now",
               "Duration=UNLIMITED", "Flags=MAINT,IGNORE_JOBS"});
}

void ScontrolReservations::set_nodes(const std::string& name, const std::vector<std::string>& nodes) {
  slurm_.call({"scontrol", "update", "ReservationName=" + name, "Nodes=" + compress_hostlist(nodes)});
}

void ScontrolReservations::set_flexible(const std::string& name, bool is_flexible) {
  slurm_.call({"scontrol", "update", "ReservationName=" + name, is_flexible ? "Flags+=FLEX" : "Flags-=FLEX"});
}

void ScontrolReservations::remove(const std::string& name) {
  const auto deadline = deadline_in(seconds_for_jobs_to_leave);
  while (find(name)) {
    try {
      slurm_.call({"scontrol", "delete", "ReservationName=" + name});
      return;
    } catch (const SlurmError& error) {
      if (!contains(error.what(), "in use") || has_passed(deadline)) throw;
      std::this_thread::sleep_for(std::chrono::milliseconds{500});
    }
  }
}

}  // namespace gpuvet
