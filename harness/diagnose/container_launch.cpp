#include "harness/diagnose/container_launch.hpp"
#include <algorithm>
#include "harness/diagnose/logs/program_output.hpp"
#include "harness/diagnose/logs/rules.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/evidence.hpp"
#include "harness/platform/containers/runtime.hpp"

namespace gpuvet {
namespace {

const std::string runtime_source = "container runtime";

std::vector<Finding> causes_in_output(const std::string& output) {
  return findings_by_weight(runtime_source, output)[Weight::cause];
}

}  // namespace

Finding diagnose_launch(Mode mode, const std::string& output) {
  // The debug lines quote settings and paths, which could look like anything.
  const auto messages = runtime_of(mode).without_debug_lines(output);
  for (auto& cause : causes_in_output(messages)) {
    if (cause.code == codes::container_glibc_mismatch)
      cause.message = "the image's C library is older than glibc 2.28, which gpuvet needs";
    if (is_in_layer_of(cause.code, codes::container_cannot_start) &&
        cause.code != codes::container_nvidia_runtime_without_driver)
      return cause;
  }
  // For a user's job this is only a warning. gpuvet itself comes in through a bind.
  if (const auto line = quote_line(runtime_source, messages, {"user bind control disabled"})) {
    return finding(codes::container_cannot_start,
                   "`user bind control = no` keeps gpuvet from being bound into the image")
        .quoting(*line)
        .advising(Action::fix_job,
                  "Install gpuvet in a folder that the site binds, or in the image. Then run it inside: "
                  "`apptainer exec --nv IMAGE gpuvet run`.");
  }
  // In a user's log these two may be about any library. gpuvet brings all of its own but glibc.
  if (const auto line = quote_line(
          runtime_source, messages,
          {"failed to open /bin/sh for inspection", "a shared library is likely missing in the image"}))
    return finding(codes::container_glibc_mismatch,
                   "the image has no glibc, which gpuvet and NVIDIA's driver libraries need")
        .quoting(*line);

  auto unknown = finding(codes::container_cannot_start, "the runtime gave up");
  auto line = quote_line(runtime_source, messages, {"FATAL", "ERROR", "Error for command", "Error: "});
  if (!line) line = quote_last_line(runtime_source, messages);
  return line ? unknown.quoting(*line) : unknown;
}

bool is_glibc_mismatch(const std::string& loader_message) {
  return std::ranges::any_of(causes_in_output(loader_message), [](const Finding& cause) {
    return cause.code == codes::container_glibc_mismatch;
  });
}

}  // namespace gpuvet
