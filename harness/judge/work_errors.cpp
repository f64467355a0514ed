#include "harness/judge/work_errors.hpp"

#include <fmt/format.h>

#include <csignal>

#include "harness/base/ranges.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/evidence.hpp"

namespace gpuvet {
namespace {

Finding finding_during(const Activity& activity, std::string_view code, const std::string& event) {
  auto found = finding(code, fmt::format("{} while {}{}", event, activity.what,
                                         activity.gpu ? " on " + activity.gpu->label : ""));
  found.subject = {.gpu = activity.gpu, .peer = activity.peer};
  return found;
}

}  // namespace

Setback diagnose_cuda_error(int result, const std::string& description, const Activity& activity) {
  const auto as = [&](std::string_view code) { return finding_during(activity, code, description); };
  switch (result) {
    case 2:
      return Setback::doubt(as("runtime.out-of-memory"));
    case 46:
      return Setback::doubt(as("runtime.device-busy"));
    case 100:
    case 101:
      return Setback::failure(as("visibility.access-lost"));
    case 200:
    case 209:
    case 218:
    case 221:
    case 222:
    case 223:
      return Setback::doubt(as("runtime.no-kernel-image"));
    case 214:
      return Setback::failure(as("hardware.ecc-uncorrectable"));
    case 220:
      return Setback::failure(as("hardware.nvlink"));
    case 702:
      return Setback::failure(as("runtime.hang"));
    case 802:
      return Setback::failure(as("driver.fabric-manager"));
    case 803:
    case 804:
      return Setback::failure(as("driver.version-mismatch"));
    default:
      break;
  }
  const bool is_fatal = result == 226 || result == 700 || (result >= 714 && result <= 721) || result == 999;
  return is_fatal ? Setback::failure(as("runtime.crash")) : Setback::doubt(as("runtime.crash").message);
}

Setback diagnose_hang(double seconds, const Activity& activity) {
  return Setback::failure(
      finding_during(activity, "runtime.hang", fmt::format("no end after {:g} s", seconds)));
}

Setback diagnose_death(const ExitStatus& status, const std::string& output, const Activity& activity) {
  auto crash = finding_during(activity, "runtime.crash", "the process " + status.describe());
  const auto last_words = quote_last_line("the process's output", output);
  if (has(std::array{SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT}, status.signal)) {
    return Setback::failure(last_words ? crash.quoting(*last_words) : crash);
  }
  // Any other end came from outside, such as the out-of-memory killer, and says nothing about the GPU.
  return Setback::doubt(crash.message + closing_words(output));
}

}  // namespace gpuvet
