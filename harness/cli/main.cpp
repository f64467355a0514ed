#include <fcntl.h>
#include <gtest/gtest.h>
#include <poll.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>
#include <iostream>
#include <map>
#include <memory>
#include <span>

#include "harness/base/process/signals.hpp"
#include "harness/base/process/tree.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/base/usage_error.hpp"
#include "harness/base/version.hpp"
#include "harness/cli/commands.hpp"
#include "harness/cli/helpers.hpp"
#include "harness/cli/option_lists.hpp"
#include "harness/guard/guard.hpp"
#include "harness/guard/inheritance.hpp"

extern "C" const char gpuvet_build_description[];

namespace gpuvet {
namespace {

/// CLI11 would write "--level TEXT:{quick,standard,long}", and list every option that it does not go with.
class PlainHelp : public CLI::Formatter {
 public:
  std::string make_option_opts(const CLI::Option* option) const override {
    const auto value = value_of_option(*option);
    return (value.empty() ? "" : " " + value) + (option->get_required() ? " (needed)" : "");
  }
};

/// CLI11 would call a misspelt command an unexpected argument.
void refuse_unknown_command(const CLI::App& app, const std::string& word) {
  const auto names = mapped(commands_of(app), [](const CLI::App* command) { return command->get_name(); });
  if (word.starts_with('-') || has(names, word)) return;
  throw UsageError{fmt::format("'{}' is not a command; `gpuvet --help` lists them", word)};
}

int parse_and_run(CLI::App& app, const std::map<const CLI::App*, CommandBody>& bodies, std::span<char*> words,
                  Interruption& interruption) {
  if (words.size() > 1) refuse_unknown_command(app, words[1]);
  try {
    app.parse(static_cast<int>(words.size()), words.data());
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw UsageError{std::string{error.what()} + "; see --help"};
  }
  if (app.get_subcommands().empty())
    throw UsageError{"a command is needed, such as `gpuvet run`; see --help"};
  return bodies.at(app.get_subcommands().front())(interruption);
}

int run_command(int count, char** words) {
  // First of all, so that no signal finds us unprepared.
  Interruption interruption;
  adopt_orphans();

  CLI::App app{"Proves that a job will work on this GPU node, and will leave it clean.", "gpuvet"};
  app.set_version_flag("--version", "gpuvet " + std::string{gpuvet_version} + "\n" +
                                        trim(static_cast<const char*>(gpuvet_build_description)));
  app.footer("`gpuvet COMMAND --help` shows a command's options.\nExample: gpuvet run --level quick");
  app.formatter(std::make_shared<PlainHelp>());
#if CLI11_VERSION_MAJOR * 100 + CLI11_VERSION_MINOR >= 206
  // An example must stay on one line, to be pasted.
  app.get_formatter()->enable_footer_formatting(false);
#endif
  app.require_subcommand(0, 1);
  const std::map<const CLI::App*, CommandBody> bodies = [&] {
    std::map<const CLI::App*, CommandBody> declared;
    // The help, the man page and the reference list the commands under their task.
    std::string task;
    const auto add = [&](const char* name, const char* description, auto declare) {
      CLI::App* command = app.add_subcommand(name, description)->group(task);
      declared[command] = declare(*command);
    };

    task = "Check a node";
    add("run", "Check this node, or all nodes of a batch job, on the host and in containers", declare_run);
    add("sbatch", "Print or submit a test job", declare_sbatch);
    add("holders", "Name the processes that hold each GPU, and the next step", declare_holders);
    add("snapshot", "Print what the driver says of this node's GPUs, as JSON", declare_snapshot);

    task = "Guard a job";
    add("guard", "Check a job's nodes, run its command, and say whose fault a failure was", declare_guard);
    add("teardown", "Interrupt your own program, and see whether it leaves the GPUs clean", declare_teardown);
    add("cancel", "Stop a Slurm job so that it can clean up", declare_cancel);
    add("allocated", "Name the GPUs that this job was given", declare_allocated);

    task = "Run a cluster";
    add("accept", "Test many nodes through Slurm, as after maintenance", declare_accept);
    add("retest", "Test repaired nodes, and return those that pass to service", declare_retest);
    add("status", "Show each node's state, open faults and last test", declare_status);
    add("hook", "Answer Slurm's prolog, epilog or health check", declare_hook);
    add("report", "Merge runs into a fleet's report", declare_report);
    add("compare", "Say what changed between two runs, of a node or a fleet", declare_compare);
    add("profile", "Print the speeds or the requirements to expect, from a healthy fleet's reports",
        declare_profile);
    add("history", "Show the faults and the drift of each node and part over time", declare_history);
    add("ticket", "Print what a hardware vendor asks for about a fault", declare_ticket);

    task = "Find a cause";
    add("explain", "Name the root cause in saved logs and dumps", declare_explain);
    add("audit", "Check the configuration of Slurm and the container runtimes", declare_audit);
    add("catalogue", "Show what a finding means and what to do", declare_catalogue);
    add("redact", "Make a log or a report fit to share", declare_redact);

    task = "For developers";
    add("simulate", "Run a command on a simulated node", declare_simulate);
    add("bench", "Measure speeds as Google Benchmark benchmarks", declare_bench);
    add("record", "Print how this machine's driver behaves, for replay against the simulator",
        declare_record);
    add("manual", "Print the man page, the completion for Bash, or the reference", declare_manual);
    return declared;
  }();

  try {
    return parse_and_run(app, bodies, {words, static_cast<std::size_t>(count)}, interruption);
  } catch (const std::exception&) {
    for (const char* name : {"run", "teardown", "guard"}) set_aside_outputs_of(*app.get_subcommand(name));
    // A signal cuts calls short, and what they then throw is no news.
    if (const auto signal = interruption.signal()) return 128 + *signal;
    throw;
  }
}

/// Half a job script or report is no success. A reader that has left, as `head` does, has what it wanted.
int once_printed(int status) {
  std::cout.flush();
  if (status != 0 || (std::fflush(stdout) == 0 && std::ferror(stdout) == 0)) return status;
  if (pollfd output{.fd = STDOUT_FILENO}; poll(&output, 1, 0) > 0) return status;
  print_error("cannot write to standard output");
  return exit_inconclusive;
}

/// Their failures would reach no report.
void refuse_plain_tests() {
  if (const auto* suite = testing::UnitTest::GetInstance()->GetTestSuite(0))
    throw UsageError{"this program has a TEST in " + std::string{suite->name()} +
                     "; write it as a GPUVET_SITE_CHECK"};
}

/// A stream that we were started without must not lend its number to a pipe or a report.
void fill_closed_streams() {
  for (int stream = 0; stream <= STDERR_FILENO; ++stream) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

}  // namespace

void print_error(const std::string& message) {
  std::fprintf(stderr, "gpuvet: %s\n", printable(message).c_str());
}

}  // namespace gpuvet

// It lies in the library, so that a program of nothing but a site's checks is a whole gpuvet.
[[gnu::visibility("default")]] int main(int count, char** words) {
  gpuvet::remember_inheritance({words, static_cast<std::size_t>(count)});
  // The other statuses of guard are its command's.
  const bool is_guard = count > 1 && std::string_view{words[1]} == "guard";
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // An inherited SIG_IGN would have the kernel reap our children before we learn how they ended.
  std::signal(SIGCHLD, SIG_DFL);
  gpuvet::fill_closed_streams();
  try {
    if (count == 3 && std::string_view{words[1]} == "helper") return gpuvet::run_helper(words[2]);
    gpuvet::refuse_plain_tests();
    return gpuvet::once_printed(gpuvet::run_command(count, words));
  } catch (const gpuvet::UsageError& error) {
    gpuvet::print_error(error.what());
    return is_guard ? gpuvet::exit_not_started : gpuvet::exit_bad_usage;
  } catch (const std::exception& error) {
    gpuvet::print_error(error.what());
    return is_guard ? gpuvet::exit_not_started : gpuvet::exit_inconclusive;
  }
}
