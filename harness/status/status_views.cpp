// `gpuvet status` as text and as JSON.
#include <fmt/ranges.h>

#include "harness/accept/maintenance.hpp"
#include "harness/base/calendar.hpp"
#include "harness/base/hostlist.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/report/terminal.hpp"
#include "harness/status/fleet_status.hpp"

namespace gpuvet {
namespace {

constexpr int status_schema = 1;
/// So that the whole fleet fits on one screen.
constexpr std::size_t most_lines_of_a_section = 6;

using NodesByText = std::map<std::string, std::vector<std::string>>;

std::string status_section(const std::string& heading, const NodesByText& groups) {
  if (groups.empty()) return {};
  auto largest_first = mapped(groups, [](const auto& entry) { return std::pair{entry.first, entry.second}; });
  std::ranges::stable_sort(largest_first, std::greater{},
                           [](const auto& entry) { return entry.second.size(); });
  auto text = heading + ":\n";
  for (std::size_t index = 0; index < std::min(groups.size(), most_lines_of_a_section); ++index) {
    const auto& [what, nodes] = largest_first[index];
    const auto list = compress_hostlist(nodes);
    const auto shown = list.size() > 120 ? fmt::format("{:.100}... ({} nodes)", list, nodes.size()) : list;
    text += wrap(fmt::format("{}: {:.120}", shown, what), "  ");
  }
  if (groups.size() > most_lines_of_a_section)
    text += fmt::format("  --json has {} more.\n", groups.size() - most_lines_of_a_section);
  return text + '\n';
}

std::string codes_in(const std::vector<Fault>& faults) {
  return fmt::to_string(fmt::join(distinct(mapped(faults, &Fault::code)), ", "));
}

std::string age_in_words(std::int64_t time, std::int64_t now) {
  if (time == 0) return "none is known";
  if (time > now + seconds_per_day) return "in the future; check the clocks";
  if (now - time < seconds_per_day) return "within a day";
  if (now - time < 7 * seconds_per_day) return "within a week";
  return now - time < 30 * seconds_per_day ? "within 30 days" : "over 30 days ago";
}

std::string why_node_takes_no_jobs(const NodeStatus& one) {
  if (one.node.is_out_of_service()) return one.node.describe_state();
  return one.reservation.empty() ? one.node.state : "in the reservation " + one.reservation;
}

std::string next_steps_for(const FleetStatus& status) {
  std::string text;
  if (has(status.nodes, true, [](const NodeStatus& one) { return !one.takes_jobs() && !one.faults.empty(); }))
    text += "After a repair, run `gpuvet retest NODES --out DIR --submit`.\n";
  const auto is_in_retest = [](const NodeStatus& one) {
    return one.reservation.starts_with(prefix_of_own_reservations);
  };
  if (has(status.nodes, true, is_in_retest)) {
    text +=
        "A `gpuvet retest` has not ended. If it was killed, run the same command again. Do not delete its\n"
        "reservation, or jobs start on nodes that have not passed.\n";
  }
  return text;
}

nlohmann::ordered_json time_or_null(std::int64_t time) {
  return time == 0 ? nlohmann::ordered_json() : nlohmann::ordered_json(utc_time(time));
}

nlohmann::ordered_json status_entry_of(const Fault& fault) {
  nlohmann::ordered_json entry{{"code", fault.code},
                               {"message", fault.message},
                               {"part", fault.part.label},
                               {"part_id", fault.part.id},
                               {"first_seen", time_or_null(fault.first_seen)},
                               {"last_seen", time_or_null(fault.last_seen)},
                               {"needs_load", fault.needs_load}};
  if (fault.waived.empty()) return entry;
  entry["waived"] = fault.waived;
  entry["waived_until"] = fault.waived_until;
  return entry;
}

}  // namespace

std::string render_status_text(const FleetStatus& status, std::int64_t now) {
  NodesByText faulty_in_service;
  NodesByText faulty;
  NodesByText out_of_service;
  NodesByText resumed;
  NodesByText waived;
  NodesByText tested;
  std::size_t serving = 0;
  std::size_t at_risk = 0;
  for (const auto& one : status.nodes) {
    const auto& node = one.node;
    serving += one.takes_jobs() ? 1U : 0U;
    at_risk += one.is_faulty_in_service() ? 1U : 0U;
    if (!one.faults.empty()) {
      (one.takes_jobs() ? faulty_in_service : faulty)[codes_in(one.faults)].push_back(node.name);
    } else if (!one.takes_jobs()) {
      out_of_service[why_node_takes_no_jobs(one)].push_back(node.name);
    }
    if (!one.resumed.empty()) resumed[codes_in(one.resumed)].push_back(node.name);
    for (const auto& fault : one.waived)
      waived[fmt::format("{} until {} ({})", fault.code, fault.waived_until, fault.waived)].push_back(
          node.name);
    if (status.has_folders && node.nvidia_gpus > 0)
      tested[age_in_words(one.last_load_test, now)].push_back(node.name);
  }
  return status_section("IN SERVICE with an open fault", faulty_in_service) +
         status_section("Resumed after a fault, which these folders have not tested again", resumed) +
         status_section("Out of service with an open fault", faulty) +
         status_section("Out of service for other reasons", out_of_service) +
         status_section("Waived", waived) + status_section("The last test under load", tested) +
         next_steps_for(status) +
         fmt::format("{} of {} in service; {} of them with an open fault{}\n", serving,
                     counted(status.nodes.size(), "node"), at_risk,
                     status.has_folders ? "" : ", as far as the drain reasons tell");
}

std::string render_status_json(const FleetStatus& status) {
  auto nodes = nlohmann::ordered_json::array();
  for (const auto& one : status.nodes) {
    nodes.push_back({{"node", one.node.name},
                     {"state", one.node.state},
                     {"reason", one.node.is_out_of_service() ? one.node.reason : ""},
                     {"reservation", one.reservation},
                     {"in_service", one.takes_jobs()},
                     {"faults", mapped(one.faults, status_entry_of)},
                     {"resumed_after", mapped(one.resumed, status_entry_of)},
                     {"waivers", mapped(one.waived, status_entry_of)},
                     {"last_load_test", time_or_null(one.last_load_test)}});
  }
  const nlohmann::ordered_json whole{{"schema", status_schema}, {"nodes", nodes}, {"unread", status.unread}};
  return whole.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + '\n';
}

}  // namespace gpuvet
