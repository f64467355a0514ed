#include "harness/diagnose/container_launch.hpp"

#include <array>

#include "harness/model/catalogue.hpp"
#include "harness/model/evidence.hpp"

namespace gpuvet {
namespace {

const std::string runtime_source = "container runtime";

struct LaunchRule {
  std::string_view phrase;
  std::string_view code;
  std::string_view message;
};

// From the sources of Apptainer 1.1 to 1.5, SingularityCE 3.11 to 4.5, libnvidia-container and glibc.
constexpr auto launch_rules = std::to_array<LaunchRule>({
    {"could not open image", "container.image-missing", "the runtime cannot open the image"},
    {"\"nvidia-container-cli\": executable file not found", "container.nvccli-missing",
     "nvidia-container-cli is not on PATH"},
    {"\"nvidia-container-cli\" not set in singularity.conf", "container.nvccli-missing",
     "singularity.conf does not say where nvidia-container-cli is"},
    {"nvidia-container-cli not allowed in setuid mode", "container.nvccli-refused",
     "a setuid Apptainer refuses --nvccli without --userns"},
    {"/usr/bin not writable in the container", "container.nvccli-refused",
     "--nvccli needs to write to the image's /usr/bin, and this user cannot"},
    {"nvidia-container-cli requires --writable", "container.nvccli-refused",
     "in a user namespace SingularityCE refuses --nvccli without --writable"},
    {"--fakeroot does not support --nvccli", "container.nvccli-refused",
     "a setuid install refuses --nvccli with --fakeroot"},
    {"is not owned by root user", "container.nvccli-refused",
     "--nvccli runs nvidia-container-cli and ldconfig as root, so root must own them"},
    {"not supported by OCI launcher", "container.nvccli-refused", "SingularityCE's OCI mode has no --nvccli"},
    {"unknown NVIDIA_DRIVER_CAPABILITIES value", "container.nvccli-refused",
     "the runtime does not accept this NVIDIA_DRIVER_CAPABILITIES; unset it"},
    {": unknown device", "container.cannot-start",
     "NVIDIA_VISIBLE_DEVICES names a GPU that nvidia-container-cli cannot see; give UUIDs"},
    {"version `GLIBC_", "container.glibc-mismatch",
     "the image's C library is older than glibc 2.28, which gpuvet needs"},
    // What the runtime says instead of the next when the image has no shell either.
    {"failed to open /bin/sh for inspection", "container.glibc-mismatch",
     "the image has no glibc, which gpuvet and NVIDIA's driver libraries need"},
    {"a shared library is likely missing in the image", "container.glibc-mismatch",
     "the image has no glibc, which gpuvet and NVIDIA's driver libraries need"},
});

/// The debug lines quote settings and paths, which could look like anything.
std::string without_debug_lines(const std::string& output) {
  std::string kept;
  for (const auto& line : split(output, '\n')) {
    kept += (line.starts_with("DEBUG") || line.starts_with("VERBOSE") ? "" : line) + '\n';
  }
  return kept;
}

}  // namespace

Mode mechanism_in(const std::string& debug_output) {
  if (contains(debug_output, "Using nvidia-container-cli for GPU setup")) return Mode::nvccli;
  return contains(debug_output, "Using legacy binds for nv GPU setup") ? Mode::nv : Mode::none;
}

Finding diagnose_launch(const std::string& output) {
  const auto messages = without_debug_lines(output);
  for (const auto& rule : launch_rules) {
    if (const auto line = quote_line(runtime_source, messages, {rule.phrase})) {
      return finding(rule.code, std::string{rule.message}).quoting(*line);
    }
  }
  auto unknown = finding("container.cannot-start", "the runtime gave up");
  auto line = quote_line(runtime_source, messages, {"FATAL", "ERROR", "Error for command"});
  if (!line) line = quote_last_line(runtime_source, messages);
  return line ? unknown.quoting(*line) : unknown;
}

bool is_glibc_mismatch(const std::string& loader_message) {
  return contains(loader_message, "version `GLIBC_");
}

}  // namespace gpuvet
