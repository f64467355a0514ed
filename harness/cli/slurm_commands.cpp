// The commands that deal with one job: sbatch and cancel.
#include <fmt/ranges.h>

#include <iostream>

#include "harness/base/usage_error.hpp"
#include "harness/cli/commands.hpp"
#include "harness/cli/options.hpp"
#include "harness/fleet/cancellation.hpp"
#include "harness/fleet/job_script.hpp"
#include "harness/judge/verdict.hpp"
#include "harness/platform/slurm/client.hpp"

namespace gpuvet {
namespace {

struct SbatchRequest {
  std::string name;
  SiteChoice site;
  NodeChoice node;
  std::optional<int> gpus;
  std::optional<int> nodes;
  std::string image;
  bool submits = false;
};

int make_job(const SbatchRequest& request) {
  auto site = request.site.site();
  if (!request.image.empty()) site.image = absolute_image(request.image);
  const bool is_multinode = request.name == "multinode";
  if (request.nodes && !is_multinode) throw UsageError{"only multinode takes --nodes"};
  const auto usual_gpus = is_multinode || request.name == "node" ? site.gpus_per_node : 1;

  JobScript script{request.name, site};
  script.request_gpus(request.gpus ? request.gpus : usual_gpus, request.nodes.value_or(is_multinode ? 2 : 1));
  script.set_variable("image", site.image);
  script.set_array("runtime_args", site.runtime_arguments);
  auto options = site.image.empty() && request.name != "preflight" ? std::vector<std::string>{}
                                                                   : container_options(site);
  append(options, request.node.arguments());
  script.set_array("options", options);

  const auto open = fmt::to_string(fmt::join(script.placeholders(), ", "));
  if (!request.submits) {
    std::cout << script.text();
    if (!open.empty()) print_error("still to be filled in: " + open);
    return 0;
  }
  if (!open.empty()) {
    throw UsageError{
        fmt::format("not submitted, since the script still has {}; give each in --site or as an option, "
                    "and '' for an account or partition that is not needed",
                    open)};
  }
  try {
    std::cout << "Submitted batch job " << Slurm{}.submit(script.text()) << '\n';
    return 0;
  } catch (const SlurmError& error) {
    print_error(error.what());
    return error.is_unanswered() ? exit_inconclusive : 1;
  }
}

}  // namespace

CommandBody declare_sbatch(CLI::App& command) {
  const auto request = std::make_shared<SbatchRequest>();
  command.add_option("TEMPLATE", request->name, "Which job")
      ->required()
      ->transform(CLI::IsMember({"sanity", "preflight", "node", "multinode"}, CLI::ignore_case));
  request->site.declare(command);
  add_whole_number<int>(command, "--gpus", "GPUs on each node", 1,
                        [&gpus = request->gpus](int count) { gpus = count; });
  add_whole_number<int>(command, "--nodes", "Nodes for multinode; 2 if not given", 2,
                        [&nodes = request->nodes](int count) { nodes = count; });
  add_text(command, "--image", "SIF", "Check inside this image too", request->image);
  request->node.declare(command);
  command.add_flag("--submit", request->submits, "Submit the script instead of printing it");
  command.footer("Example: gpuvet sbatch sanity --account lab7 --partition gpu --submit");
  return [request](Interruption&) { return make_job(*request); };
}

CommandBody declare_cancel(CLI::App& command) {
  struct Request {
    std::string job;
    double grace_seconds = 30;
  };
  const auto request = std::make_shared<Request>();
  command.add_option("JOBID", request->job, "A job, an array, or one of its tasks")->required();
  add_seconds(command, "--grace", "The time to clean up in after SIGINT; 30 if not given",
              [&grace = request->grace_seconds](double seconds) { grace = seconds; });
  command.footer("Example: gpuvet cancel 4242 --grace 120");

  return [request](Interruption& interruption) {
    const auto job = trim(request->job);
    const auto separator = job.find_first_of("_+");
    if (parse_integer<std::uint32_t>(job.substr(0, separator)).value_or(0) == 0 ||
        (separator != std::string::npos && !parse_integer<std::uint32_t>(job.substr(separator + 1))))
      throw UsageError{fmt::format("'{}' is not a job's id, such as 4242 or 4242_7", job)};
    const auto verdict = cancel_job(job, request->grace_seconds, interruption, [](const std::string& line) {
      std::cout << printable(line) << '\n' << std::flush;
    });
    return exit_status_of(verdict, interruption.signal());
  };
}

}  // namespace gpuvet
