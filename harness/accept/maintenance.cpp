#include "harness/accept/maintenance.hpp"

#include <fmt/format.h>

#include <ctime>
#include <set>

#include "harness/base/calendar.hpp"
#include "harness/base/hostlist.hpp"
#include "harness/base/pattern.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/record/drain_reason.hpp"
#include "harness/record/service.hpp"

namespace gpuvet {
namespace {

constexpr double seconds_to_restore = 60;

bool has_resumed_nodes(const Journal& journal) {
  return has(journal.records, true,
             [](const auto& entry) { return entry.second.reason_before_test.has_value(); });
}

}  // namespace

double seconds_usable(const Reservation& reservation) {
  return static_cast<double>(reservation.ends - std::time(nullptr)) - seconds_to_restore;
}

void require_maintenance(const Reservation& reservation) {
  const auto refuse = [&](const std::string& why) {
    throw UnusableReservation{
        fmt::format("reservation {} cannot shield resumed nodes: {}", reservation.name, why)};
  };
  if (!has(reservation.flags, "MAINT")) refuse("it lacks Flags=MAINT");
  if (!reservation.is_active) refuse("it is not active");
  if (seconds_usable(reservation) < seconds_to_restore) refuse("it ends within two minutes");
  for (const auto& flag : reservation.flags) {
    if (flag.starts_with("PURGE_COMP") || flag.starts_with("REPLACE") || flag == "MAGNETIC")
      refuse(fmt::format("with the flag {} it may end, change its nodes or let other jobs in", flag));
  }
}

void await_maintenance_flag(const std::vector<std::string>& nodes, NodeControl& slurm,
                            const std::function<bool()>& pause) {
  const auto lacks_it = [](const auto& entry) { return !entry.second.is("MAINTENANCE"); };
  while (std::ranges::any_of(slurm.nodes(compress_hostlist(nodes)), lacks_it)) {
    if (!pause()) return;
  }
}

bool can_be_resumed(const SlurmNode& node) {
  return node.is_out_of_service() && !node.is("NOT_RESPONDING") && !node.is("INVALID_REG") &&
         !node.is("FUTURE") && !contains(node.state, "REBOOT");
}

bool has_new_words(const SlurmNode& node, const NodeRecord& record, const std::string& lifted) {
  static const RE2 of_a_boot{
      "(?: : )?(?:Not responding|Node unexpectedly rebooted[^;]*|Reboot ASAP|reboot (?:issued|complete|timed "
      "out))"};
  auto reason =
      without_text(without_notes_of_reboot(node.reason), record.drain ? record.drain->own_text : "");
  RE2::GlobalReplace(&reason, of_a_boot, "");
  return has(split(reason, ';'), false,
             [&](const std::string& words) { return contains(lifted, trim(words)); });
}

std::map<std::string, std::string> reservations_by_node(ReservationControl& slurm, const std::string& only) {
  std::map<std::string, std::string> names;
  for (const auto& reservation : slurm.all()) {
    const bool is_maintenance = reservation.is_active && has(reservation.flags, "MAINT");
    const bool counts = only.empty() ? is_maintenance : reservation.name == only;
    if (!counts) continue;
    for (const auto& node : reservation.nodes) names[node] = reservation.name;
  }
  return names;
}

void make_flexible(const std::string& reservation, Journal& journal, ReservationControl& slurm) {
  // The journal has room for one name.
  if (journal.flexible_reservation != reservation) restore_reservation(journal, slurm);
  const auto found = slurm.find(reservation);
  if (found && has(found->flags, "FLEX")) return;
  journal.flexible_reservation = reservation;
  journal.save();
  slurm.set_flexible(reservation, true);
}

void restore_reservation(Journal& journal, ReservationControl& slurm) {
  const auto name = journal.flexible_reservation;
  if (name.empty()) return;
  if (slurm.find(name)) slurm.set_flexible(name, false);
  journal.flexible_reservation.clear();
  journal.save();
}

std::string own_reservation_name(const Journal& journal) { return prefix_of_own_reservations + journal.run; }

void require_no_other_retest(const std::vector<SlurmNode>& nodes, const Journal& journal,
                             ReservationControl& slurm) {
  for (const auto& reservation : slurm.all()) {
    if (!reservation.name.starts_with(prefix_of_own_reservations) ||
        reservation.name == own_reservation_name(journal))
      continue;
    for (const auto& node : nodes) {
      if (!has(reservation.nodes, node.name)) continue;
      throw UsageError{fmt::format(
          "{} is in {}, the reservation of a retest that has not ended. If that was killed, run "
          "it again with its own --out. If its folder is lost, drain its nodes, and delete the reservation",
          node.name, reservation.name)};
    }
  }
}

void make_own_reservation(std::vector<std::string> nodes, Journal& journal, ReservationControl& slurm) {
  journal.own_reservation = own_reservation_name(journal);
  journal.save();
  if (const auto left = slurm.find(journal.own_reservation)) {
    append(nodes, left->nodes);
    slurm.set_nodes(journal.own_reservation, distinct(nodes));
  } else {
    slurm.create_for_maintenance(journal.own_reservation, nodes);
  }
}

void delete_own_reservation(Journal& journal, ReservationControl& slurm) {
  if (journal.own_reservation.empty() || has_resumed_nodes(journal)) return;
  slurm.remove(journal.own_reservation);
  journal.own_reservation.clear();
  journal.save();
}

std::vector<std::string> release_nodes(const std::vector<std::string>& nodes, const std::string& reservation,
                                       Journal& journal, ReservationControl& slurm) {
  const auto found = slurm.find(reservation);
  if (!found) throw SlurmError{"Slurm no longer has the reservation " + reservation};
  std::set<std::string> staying{found->nodes.begin(), found->nodes.end()};
  auto leaving = filtered(nodes, [&](const std::string& node) { return staying.erase(node) > 0; });
  if (leaving.empty()) return leaving;
  journal.released.insert(leaving.begin(), leaving.end());
  journal.save();
  try {
    if (staying.empty()) {
      slurm.remove(reservation);
    } else {
      slurm.set_nodes(reservation, {staying.begin(), staying.end()});
    }
  } catch (const SlurmError& error) {
    if (error.is_unanswered()) throw;
    // They have never left, so their passes still count.
    for (const auto& node : leaving) journal.released.erase(node);
    throw;
  }
  return leaving;
}

std::vector<std::string> drain_resumed_nodes_again(Journal& journal, NodeControl& slurm) {
  std::vector<NodeCase> cases;
  const Terms terms{
      .now = std::time(nullptr), .today = local_day(), .ends_tests = true, .has_objection = true};
  for (auto& [name, record] : journal.records) {
    if (record.reason_before_test) cases.push_back({&record, terms});
  }
  if (cases.empty()) return {};
  NodeService{slurm, [&] { journal.save(); }, [] { return false; }}.settle(cases);
  return mapped(filtered(cases, &NodeCase::was_drained),
                [](const NodeCase& one) { return one.record->node; });
}

}  // namespace gpuvet
