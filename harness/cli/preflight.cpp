#include "gpuvet/preflight.hpp"

#include <sys/mman.h>

#include <csignal>

#include "harness/base/installation.hpp"
#include "harness/base/process/child.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/judge/verdict.hpp"
#include "harness/model/evidence.hpp"
#include "harness/report/read.hpp"

namespace gpuvet {
namespace {

/// Twice what a run needs to end in order.
constexpr double seconds_to_wind_up = 10;

std::vector<std::string> command_line_for(const PreflightOptions& options) {
  std::vector<std::string> words{
      options.program.empty() ? Installation{}.stock_program().string() : options.program, "run", "--json",
      fmt::format("--level={}", options.level)};
  if (options.expected_gpus) words.push_back(fmt::format("--expect-gpus={}", *options.expected_gpus));
  append(words, options.arguments);
  return words;
}

Report run_as_child(const PreflightOptions& options) {
  const Descriptor printed{checked(memfd_create("report", MFD_CLOEXEC), "cannot make a file in memory")};
  Command command{.words = command_line_for(options), .output = printed.get()};
  // These name the report of the calling program's own tests.
  for (const char* name : {"GTEST_OUTPUT", "XML_OUTPUT_FILE"}) command.environment.erase(name);
  Child run{command};
  while (!run.exit_status() && !options.stop.stop_requested()) Child::wait_for_news({&run});
  run.signal(SIGTERM);
  const auto status = run.await_exit(deadline_in(seconds_to_wind_up));

  if (status && status->code == exit_bad_usage) throw std::invalid_argument{trim(run.output())};
  if (lseek(printed.get(), 0, SEEK_END) == 0)
    throw std::runtime_error{(status ? "it " + status->describe() : "it was stopped") +
                             last_line_suffix(run.output())};
  return std::get<Report>(read_report(fmt::format("/proc/self/fd/{}", printed.get())));
}

}  // namespace

Report preflight(const PreflightOptions& options) {
  try {
    return run_as_child(options);
  } catch (const std::runtime_error& error) {
    return {.reason = fmt::format("gpuvet gave no report: {}", error.what()),
            .node = node_name(),
            .level = options.level};
  }
}

}  // namespace gpuvet
