#include "harness/platform/containers/runtime.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include "harness/base/installation.hpp"
#include "harness/base/process/child.hpp"
#include "harness/base/text.hpp"

namespace gpuvet {
namespace {

std::optional<fs::path> locate_runtime() {
  for (const char* name : {"apptainer", "singularity"}) {
    if (auto path = find_program(name)) return path;
  }
  const auto bundled = Installation{}.apptainer();
  return path_exists(bundled) ? std::optional{fs::canonical(bundled)} : std::nullopt;
}

/// Apptainer installs a `singularity` link, so only this line tells the products apart.
std::string version_line(const std::string& output) {
  for (const auto& line : split(output, '\n')) {
    if ((line.starts_with("apptainer") || line.starts_with("singularity")) && contains(line, " version "))
      return trim(line);
  }
  return {};
}

bool is_setuid_install(const std::string& build_settings, const std::string& product) {
  const auto helpers = value_after(build_settings, "LIBEXECDIR=").value_or("");
  std::error_code missing;
  const auto starter = fs::status(fs::path{helpers} / product / "bin/starter-suid", missing);
  if (missing || (starter.permissions() & fs::perms::set_uid) == fs::perms::none) return false;
  const auto settings =
      fs::path{value_after(build_settings, "SYSCONFDIR=").value_or("")} / product / (product + ".conf");
  return !value_after(read_file(settings).value_or(""), "allow setuid").value_or("").ends_with("no");
}

/// Without a user namespace the runtime asks for every capability, which root in a CI container lacks.
bool is_confined_root() {
  if (geteuid() != 0) return false;
  for (int capability = 0;; ++capability) {
    const int held = prctl(PR_CAPBSET_READ, capability);
    if (held <= 0) return held == 0;
  }
}

}  // namespace

ContainerRuntime find_container_runtime(Deadline deadline, int cancel) {
  const auto path = locate_runtime();
  if (!path) return {};
  const auto answer = run_to_end({.words = {*path, "--version"}}, deadline, cancel);
  ContainerRuntime runtime{.path = *path, .version = version_line(answer.output)};
  if (runtime.version.empty()) {
    runtime.complaint = answer.status ? trim(answer.output) : "no answer in time";
    return runtime;
  }
  const auto settings = run_to_end({.words = {*path, "buildcfg"}}, deadline, cancel).output;
  runtime.is_setuid = is_setuid_install(settings, runtime.is_apptainer() ? "apptainer" : "singularity");
  return runtime;
}

std::vector<std::string> necessary_options(const ContainerRuntime& runtime, const std::string& image) {
  std::vector<std::string> options;
  if (is_confined_root()) options.emplace_back("--userns");
  std::error_code error;
  const bool needs_fuse = runtime.is_apptainer() && !runtime.is_setuid && !fs::is_directory(image, error);
  if (needs_fuse && access("/dev/fuse", R_OK | W_OK) != 0) options.emplace_back("--unsquash");
  return options;
}

}  // namespace gpuvet
