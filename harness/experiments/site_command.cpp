#include "harness/experiments/site_command.hpp"

#include <fcntl.h>

#include "harness/base/process/child.hpp"

namespace gpuvet {

CommandOutcome run_site_command(std::vector<std::string> words, double seconds) {
  const auto program = find_program(words.front());
  if (!program) return {.failure = "was not found, or may not be run"};
  words.front() = *program;
  const Descriptor no_input{checked(open("/dev/null", O_RDONLY | O_CLOEXEC), "cannot open /dev/null")};
  const auto finished =
      run_to_end({.words = words, .input = no_input.get(), .joins_streams = true}, deadline_in(seconds));
  return {.failure = finished.status && !finished.is_success() ? finished.status->describe() : "",
          .timed_out_after = finished.status ? std::nullopt : std::optional{seconds},
          .output = finished.output};
}

}  // namespace gpuvet
