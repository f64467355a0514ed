// The commands that deal with many nodes: accept, retest and report.
#include <iostream>

#include "harness/accept/acceptance.hpp"
#include "harness/accept/hook_rules.hpp"
#include "harness/accept/maintenance.hpp"
#include "harness/base/hostlist.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/cli/commands.hpp"
#include "harness/cli/options.hpp"
#include "harness/cli/outputs.hpp"
#include "harness/cli/progress_line.hpp"
#include "harness/cli/waiting_line.hpp"
#include "harness/judge/verdict.hpp"
#include "harness/model/check_name.hpp"
#include "harness/report/files.hpp"
#include "harness/report/prometheus.hpp"
#include "harness/report/terminal.hpp"
#include "harness/results/compare.hpp"
#include "harness/results/merge.hpp"

namespace gpuvet {
namespace {

int print_fleet(const Fleet& fleet, bool as_json) {
  std::cout << (as_json ? render_json(fleet) : render_summary(fleet, is_colour_terminal(STDOUT_FILENO)));
  return exit_status_of(fleet.verdict, fleet.interrupted_by);
}

struct AcceptRequest {
  AcceptOptions options;
  RunOptions run;
  SiteChoice site;
  NodeChoice node;
  std::string out;
  std::optional<int> minutes;
  bool submits = false;
  bool prints_json = false;
};

/// The named options as they were typed, for the jobs to take.
std::vector<std::string> as_typed(const CLI::App& command, const std::vector<std::string>& names) {
  std::vector<std::string> words;
  for (const auto& name : names) {
    for (const auto& value : command.get_option(name)->results()) words.push_back(name + "=" + value);
  }
  return words;
}

/// The rounds take --duration and --pulse. The nodes' own checks have them only at the level long.
void take_burn_in_options(AcceptRequest& request, const CLI::App& command, AcceptOptions& options) {
  auto& run = request.run;
  auto& burn_in = options.burn_in;
  if (any_glob_matches(run.skipped, check_of_the_load))
    throw UsageError{fmt::format("--skip leaves out {}, which is the load of --burn-in", check_of_the_load)};
  burn_in.tests_network = !any_glob_matches(run.skipped, check_names::nccl_between_nodes);
  burn_in.most_minutes = request.minutes;
  burn_in.pulse = run.pulse;
  if (run.duration) burn_in.seconds_per_round = static_cast<std::int64_t>(std::ceil(*run.duration));
  const auto names_load = [](const std::string& glob) { return glob.starts_with(check_of_the_load); };
  if (command.count("--level") == 0 && has(run.only, true, names_load)) run.level = Level::long_;
  if (run.level != Level::long_) run.duration = run.pulse = std::nullopt;
  options.limits.jobs = std::numeric_limits<std::size_t>::max();
}

AcceptOptions accept_options(AcceptRequest& request, const CLI::App& command) {
  auto options = request.options;
  auto& site = options.site = request.site.site();
  options.names_site_file = command.count("--site") > 0;
  if (!options.names_site_file) take_rules_of_hooks(site);
  auto& run = request.run;
  if (options.nodes.empty() && site.partition.value_or("").empty())
    throw UsageError{"--nodes or --partition is needed"};
  if (!request.node.arguments().empty() && (options.resumes || options.releases_passed))
    throw UsageError{"--simulate tests no real node, so it cannot return one to service"};
  take_container_from(site, run);
  options.uses_containers = !run.container_modes().empty();
  run.whole_node = true;
  // A glob may name what the site file gives to only some nodes.
  run.rules.commands = mapped(site.rules.commands, &ForHosts<CommandCheck>::rule);
  if (!site.rules.requirements.empty()) run.rules.requirements.gpus = 1;
  if (options.burn_in.seconds > 0) take_burn_in_options(request, command, options);
  require_consistent(run);

  if (options.limits.takes_only_idle && command.count("--window") == 0) options.limits.jobs = 4;
  if (options.limits.takes_only_idle && command.count("--deadline") == 0)
    options.limits.seconds_pending = 120;
  options.out = fs::absolute(request.out).lexically_normal();
  options.minutes = request.minutes.value_or(run.level == Level::quick ? 10 : 20);
  if (!request.minutes && run.level == Level::long_)
    options.minutes += static_cast<int>(std::ceil(run.seconds_of_load() / 60));
  options.tries_pairs = options.tries_pairs || options.tests_fabric;
  if (command.count("--seed") > 0) options.seed = run.seed;
  // The network is the node's, so the pairs run on the host alone.
  options.pair_options = as_typed(command, {"--timeout", "--seed", "--expect-gpus"});
  append(options.pair_options, request.node.arguments());
  options.run_options = {fmt::format("--level={}", run.level)};
  append(options.run_options, container_options(site));
  append(options.run_options,
         as_typed(command, {"--only", "--skip", "--require", "--gpu-flag", "--runtime-arg"}));
  if (run.level == Level::long_) append(options.run_options, as_typed(command, {"--duration", "--pulse"}));
  for (const auto& file : command.get_option("--profile")->results()) {
    options.run_options.push_back("--profile=" + fs::absolute(file).string());
    options.profile = read_file(file).value_or("");
  }
  append(options.run_options, options.pair_options);
  options.burn_in.run_options = filtered(options.run_options, [](const std::string& word) {
    return word.starts_with("--skip=") || word.starts_with("--profile=");
  });
  append(options.burn_in.run_options, options.pair_options);
  return options;
}

AcceptancePlan plan_on_slurm(const AcceptOptions& options, Journal& journal, bool submits,
                             Interruption& interruption) {
  // A mistake in it is named even where Slurm does not answer.
  static_cast<void>(expand_hostlist(options.nodes));
  const Slurm slurm{60, interruption.descriptor()};
  ScontrolReservations reservations{slurm};
  try {
    return plan_acceptance(options, journal, all_nodes(slurm), reservations, slurm);
  } catch (const UnusableReservation& error) {
    if (!submits) throw;
    ScontrolNodes nodes{60};
    const auto drained = drain_resumed_nodes_again(journal, nodes);
    if (drained.empty()) throw;
    throw UsageError{fmt::format("{}. An earlier command had resumed {} for a test; now drained again",
                                 error.what(), compress_hostlist(drained))};
  }
}

/// Cron mails whatever a patrol prints, so it speaks only once it knows that something is new.
bool is_patrol_from_cron(const AcceptOptions& options) {
  return options.patrols() && isatty(STDERR_FILENO) == 0;
}

int accept_in_folder(const AcceptRequest& request, const AcceptOptions& options, Interruption& interruption) {
  Journal journal{options.out, options.run_options, request.submits};
  const auto plan = plan_on_slurm(options, journal, request.submits, interruption);
  if (!request.submits) {
    std::cout << render_plan(plan);
    for (const auto& trouble : plan.troubles) print_error(trouble);
    return plan.troubles.empty() ? 0 : exit_inconclusive;
  }
  const bool may_stay_silent = is_patrol_from_cron(options);
  std::string unsaid;
  ProgressLine line{is_colour_terminal(STDERR_FILENO)};
  const auto tell = [&](const std::string& news) {
    line.wipe();
    unsaid += printable(news) + '\n';
    if (!may_stay_silent) std::cerr << std::exchange(unsaid, "");
  };
  ScontrolNodes nodes{60};
  // No signal cuts its calls short.
  ScontrolReservations reservations{Slurm{}};
  const auto accepted = accept(plan, journal, nodes, reservations, interruption,
                               {tell, [&](const std::string& now) { line.show(now); }});
  line.wipe();
  if (may_stay_silent && !accepted.has_news && accepted.troubles.empty()) {
    if (request.prints_json) std::cout << render_json(accepted.fleet);
    return 0;
  }
  std::cerr << unsaid;
  const int status = print_fleet(accepted.fleet, request.prints_json);
  for (const auto& trouble : accepted.troubles) print_error(trouble);
  return status == 0 && !accepted.troubles.empty() ? exit_inconclusive : status;
}

int accept_nodes(AcceptRequest& request, const CLI::App& command, Interruption& interruption) {
  const auto options = accept_options(request, command);
  try {
    return accept_in_folder(request, options, interruption);
  } catch (const FolderInUse&) {
    // The first patrol of a large cluster takes many hours.
    if (is_patrol_from_cron(options) && !request.prints_json) return 0;
    throw;
  }
}

/// What is tested on each node.
void declare_checking_options(CLI::App& command, AcceptRequest& request) {
  auto& options = request.options;
  request.site.declare(command);
  declare_selection(command, request.run);
  add_repeatable(command, "--skip", "GLOB", "Leave these checks out, unless a selected check needs them",
                 request.run.skipped);
  declare_setting(command, request.run);
  add_whole_number<int>(command, "--expect-gpus", "Expect this many on every node, whatever Slurm says", 1,
                        [&](int) { options.has_expected_count = true; });
  request.node.declare(command);
  command.add_flag("--pairs", options.tries_pairs, "Then all-reduce between the nodes that passed");
  command.add_flag("--fabric", options.tests_fabric,
                   "Then test the network along Slurm's topology, from pairs up to all nodes in one job");
}

/// How the jobs are run, and where their results go.
void declare_job_options(CLI::App& command, AcceptRequest& request) {
  auto& options = request.options;
  add_seconds(command, "--deadline",
              "How long a job may wait to start; 3600 if not given, or 120 with --idle",
              [&](double seconds) { options.limits.seconds_pending = seconds; });
  add_whole_number<std::size_t>(command, "--window",
                                "Jobs in the queue at once; 100 if not given, or 4 with --idle", 1,
                                [&](std::size_t jobs) { options.limits.jobs = jobs; });
  add_whole_number<int>(command, "--minutes",
                        "Each job's time limit; 10 for quick, otherwise 20 and any --duration", 1,
                        [&minutes = request.minutes](int limit) { minutes = limit; });
  command
      .add_option_function<std::string>(
          "--burn-in", [&](const std::string& text) { options.burn_in.seconds = burn_in_seconds_from(text); },
          "Then keep all nodes under load at once for this long, such as 90s or 72h. It goes in rounds of at "
          "most an hour, or of --duration")
      ->type_name("DURATION")
      ->excludes("--window");
  command.add_flag("--submit", request.submits, "Do it, instead of printing the plan");
  add_text(command, "--out", "DIR", "A folder that all nodes share. Name it again to continue", request.out)
      ->required();
  command.add_flag("--json", request.prints_json, "Print report.json instead of the summary");
}

}  // namespace

CommandBody declare_accept(CLI::App& command) {
  const auto request = std::make_shared<AcceptRequest>();
  auto& options = request->options;
  add_text(command, "--nodes", "HOSTLIST", "The nodes to test; otherwise all of the partition",
           options.nodes);
  declare_checking_options(command, *request);
  auto* reservation =
      add_text(command, "--reservation", "R", "Run the jobs in this reservation", options.reservation);
  command
      .add_flag("--resume-into-reservation", options.resumes,
                "Resume its drained nodes, and drain them again unless they pass. Drain its other nodes if "
                "they fail")
      ->needs(reservation);
  command.add_flag("--release-passed", options.releases_passed, "Take the nodes that pass out of it")
      ->needs(reservation);
  command.add_flag("--drain-failed", options.drains_failed, "Drain the nodes that have a fault of their own");
  command.add_flag("--retry-failed", options.retries_failed,
                   "Test again the nodes that failed earlier in the folder of --out");
  command
      .add_flag("--idle", options.limits.takes_only_idle,
                "Test only nodes that are idle, and let users' jobs go first")
      ->excludes("--pairs", "--fabric", "--resume-into-reservation");
  add_whole_number<int>(command, "--older-than",
                        "Test again the nodes whose result is at least this many days old", 0,
                        [&](int days) { options.older_than_days = days; })
      ->type_name("DAYS")
      ->excludes("--pairs", "--fabric");
  declare_job_options(command, *request);
  command.get_option("--burn-in")->excludes("--idle", "--older-than");
  command.footer(
      "Example: gpuvet accept --nodes 'gpu[001-500]' --gpu-flag auto --pairs --out after-upgrade --submit");
  return [request, &command](Interruption& interruption) {
    return accept_nodes(*request, command, interruption);
  };
}

CommandBody declare_retest(CLI::App& command) {
  const auto request = std::make_shared<AcceptRequest>();
  auto& options = request->options;
  options.is_retest = options.resumes = options.drains_failed = options.retries_failed = true;
  add_text(command, "NODES", "HOSTLIST", "The nodes that have been repaired", options.nodes)->required();
  declare_checking_options(command, *request);
  declare_job_options(command, *request);
  command.footer("Example: gpuvet retest n2 --out retest-n2 --submit");
  return [request, &command](Interruption& interruption) {
    return accept_nodes(*request, command, interruption);
  };
}

CommandBody declare_report(CLI::App& command) {
  struct Request {
    std::vector<std::string> sources;
    std::string before;
    std::string out;
    std::string metrics_file;
    bool prints_json = false;
  };
  const auto request = std::make_shared<Request>();
  command.add_option("DIR", request->sources, "Runs, fleets, or folders that hold them")->required();
  add_text(command, "--out", "DIR", "Write the fleet's reports here", request->out)->required();
  add_text(command, "--before", "DIR", "An earlier fleet or runs; the page shows what has changed since",
           request->before);
  add_text(command, "--prometheus", "FILE", "Write each node's verdict and findings here, as metrics",
           request->metrics_file);
  command.add_flag("--json", request->prints_json, "Print report.json instead of the summary");
  command.footer("Example: gpuvet report runs/* --out fleet");

  return [request](Interruption& interruption) {
    if (std::error_code error;
        fs::equivalent(request->before, request->out, error) ||
        fs::equivalent(request->before, fs::path{request->out} / json_file_name, error))
      throw UsageError{"--out would overwrite --before; name another folder"};
    std::vector<StoredNode> before;
    Fleet fleet;
    std::vector<std::string> remarks;
    try {
      if (!request->before.empty()) before = nodes_in(request->before);
      fleet = while_showing("reading the reports", [&] {
        return merge_reports(request->sources, request->out, interruption,
                             [&](const std::string& remark) { remarks.push_back(remark); });
      });
      for (const auto& remark : remarks) print_error(remark);
    } catch (const UsageError&) {
      for (const auto& remark : remarks) print_error(remark);
      Outputs outputs;
      outputs.folder = request->out;
      outputs.prometheus = request->metrics_file;
      outputs.set_earlier_pass_aside();
      throw;
    }
    if (fleet.interrupted_by) return print_fleet(fleet, request->prints_json);
    if (!request->before.empty())
      fleet.since_before = compare_runs(before, nodes_of(fleet, fs::path{request->out} / json_file_name));
    write_reports(fleet, request->out);
    if (!request->metrics_file.empty()) write_named_file(request->metrics_file, render_prometheus(fleet));
    return print_fleet(fleet, request->prints_json);
  };
}

}  // namespace gpuvet
