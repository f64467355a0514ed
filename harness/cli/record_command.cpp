#include <CLI/CLI.hpp>
#include <iostream>

#include "harness/cli/commands.hpp"
#include "harness/record/record.hpp"
#include "simulator/setup/simulated_node.hpp"

namespace gpuvet {

CommandBody declare_record(CLI::App& command) {
  command.footer("Example: gpuvet record > behaviours.json");
  return [](Interruption& interruption) {
    RunOptions options;
    const auto simulated = simulator::adapt_to_simulation(options);
    auto recording = record_driver(options.paths, options.our_nccl, interruption);
    if (const auto signal = interruption.signal()) return 128 + *signal;
    recording["simulated"] = simulated.has_value();
    std::cout << recording.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) << '\n';
    return recording.at("problems").empty() ? 0 : 1;
  };
}

}  // namespace gpuvet
