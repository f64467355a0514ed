// `gpuvet status`.
#include <iostream>

#include "harness/cli/commands.hpp"
#include "harness/cli/options.hpp"
#include "harness/cli/waiting_line.hpp"
#include "harness/status/fleet_status.hpp"

namespace gpuvet {

CommandBody declare_status(CLI::App& command) {
  struct Request {
    std::vector<std::string> folders;
    bool prints_json = false;
  };
  const auto request = std::make_shared<Request>();
  command.add_option("DIR", request->folders, "Folders of accept, of the health check or of runs");
  command.add_flag("--json", request->prints_json, "Print every node as JSON instead of the summary");
  command.footer("Exits 1 if a node with an open fault is in service.\nExample: gpuvet status");
  return [request](Interruption& interruption) {
    ScontrolNodes slurm{60};
    auto status = while_showing("reading the nodes' states",
                                [&] { return fleet_status(request->folders, slurm, interruption); });
    ScontrolReservations reservations{Slurm{60, interruption.descriptor()}};
    name_reservations(status, reservations);
    if (const auto signal = interruption.signal()) return 128 + *signal;
    for (const auto& trouble : status.unread) print_error("not read: " + trouble);
    std::cout << (request->prints_json ? render_status_json(status)
                                       : render_status_text(status, std::time(nullptr)));
    if (has(status.nodes, true, &NodeStatus::is_faulty_in_service)) return 1;
    return status.unread.empty() ? 0 : exit_inconclusive;
  };
}

}  // namespace gpuvet
