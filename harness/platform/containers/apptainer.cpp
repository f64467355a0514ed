// Apptainer and SingularityCE, which share their commands and options.
#include <fmt/ranges.h>
#include <sys/prctl.h>
#include <unistd.h>
#include "harness/base/clock.hpp"
#include "harness/base/environment.hpp"
#include "harness/base/files.hpp"
#include "harness/base/installation.hpp"
#include "harness/base/process/child.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/model/container.hpp"
#include "harness/model/modes.hpp"
#include "harness/platform/containers/runtime.hpp"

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

bool is_apptainer(const InstalledRuntime& installed) { return installed.version.starts_with("apptainer"); }

std::vector<std::string> exec_words(const Container& container, Mode mode) {
  std::vector<std::string> words{"exec"};
  // Older SingularityCE ignores --nvccli on its own.
  if (mode == Mode::nvccli && !is_apptainer(container.runtime)) words.push_back(option_of(Mode::nv));
  if (mode != Mode::none) words.push_back(option_of(mode));
  append(words, container.options);
  return words;
}

/// --bind cannot take a path with a colon or a comma.
std::string mount_option(const Mount& mount) {
  const auto csv = [](const std::string& field) {
    return fmt::format("\"{}\"", fmt::join(split(field, '"'), "\"\""));
  };
  return fmt::format("--mount=type=bind,{},{}{}", csv("src=" + mount.source), csv("dst=" + mount.destination),
                     mount.is_read_only ? ",ro" : "");
}

class Apptainer final : public ContainerRuntime {
  std::string_view name() const override { return "apptainer"; }

  RuntimeRemedies remedies() const override {
    return {.not_installed = "Load the site's Apptainer or SingularityCE module, or install one.",
            .no_temporary_folder = "Point APPTAINER_TMPDIR, or else TMPDIR, at a writable folder with room.",
            .other_mode_used =
                "See `use nvidia-container-cli` and `always use nv` in the runtime's configuration, and "
                "APPTAINER_NV and APPTAINER_NVCCLI in the environment.",
            .mask_lost =
                "Pass the mask on with APPTAINERENV_CUDA_VISIBLE_DEVICES=$CUDA_VISIBLE_DEVICES "
                "(SINGULARITYENV_ for SingularityCE). Have Slurm enforce it with ConstrainDevices=yes.",
            .options_that_drop_variables = "--cleanenv, --containall or --compat"};
  }

  InstalledRuntime find(Deadline deadline, int cancel) const override {
    const auto path = locate_runtime();
    if (!path) return {.error_text = "neither apptainer nor singularity is on PATH"};
    const auto answer = run_to_end({.words = {*path, "--version"}}, deadline, cancel);
    InstalledRuntime installed{.path = *path, .version = version_line(answer.output)};
    if (installed.version.empty()) {
      installed.error_text = fmt::format("`{} --version` failed: {}", installed.path,
                                         answer.status ? trim(answer.output) : "no answer in time");
      return installed;
    }
    const auto settings = run_to_end({.words = {*path, "buildcfg"}}, deadline, cancel).output;
    installed.is_setuid = is_setuid_install(settings, is_apptainer(installed) ? "apptainer" : "singularity");
    return installed;
  }

  fs::path temporary_folder() const override {
    for (const char* setting : {"APPTAINER_TMPDIR", "SINGULARITY_TMPDIR"}) {
      if (const auto folder = variable(setting); folder && !folder->empty()) return *folder;
    }
    return fs::temp_directory_path();
  }

  std::vector<std::string> necessary_options(const Container& container) const override {
    std::vector<std::string> options;
    if (is_confined_root()) options.emplace_back("--userns");
    std::error_code error;
    const bool needs_fuse = is_apptainer(container.runtime) && !container.runtime.is_setuid &&
                            !fs::is_directory(container.image, error);
    if (needs_fuse && access("/dev/fuse", R_OK | W_OK) != 0) options.emplace_back("--unsquash");
    return options;
  }

  Command command(const Container& container, Mode mode, const std::vector<std::string>& program,
                  const LaunchOptions& options) const override {
    Command launch{.words = {container.runtime.path}};
    auto& words = launch.words;
    if (options.is_verbose) words.emplace_back("--debug");
    append(words, exec_words(container, mode));
    if (options.own_pid_namespace) words.emplace_back("--pid");
    append(words, mapped(options.mounts, mount_option));
    for (const auto& folder : container.shared_folders)
      words.push_back(mount_option({folder, folder, false}));
    words.push_back(container.image);
    append(words, program);

    launch.environment[is_apptainer(container.runtime) ? "APPTAINER_TMPDIR" : "SINGULARITY_TMPDIR"] =
        container.scratch;
    // A runtime from a conda environment keeps squashfuse and unsquashfs beside itself.
    auto& search_path = launch.environment["PATH"];
    search_path += (search_path.empty() ? "" : ":") + fs::path{container.runtime.path}.parent_path().string();
    return launch;
  }

  std::string usage_line(const Container& container, Mode mode) const override {
    std::vector<std::string> words{fs::path{container.runtime.path}.filename()};
    append(words, exec_words(container, mode));
    append(words, {container.is_minimal_image ? "IMAGE.sif" : container.image, "COMMAND"});
    return shell_line(words);
  }

  Mode mode_used(const std::string& output) const override {
    if (contains(output, "Using nvidia-container-cli for GPU setup")) return Mode::nvccli;
    return contains(output, "Using legacy binds for nv GPU setup") ? Mode::nv : Mode::none;
  }

  std::string without_debug_lines(const std::string& output) const override {
    std::string kept;
    for (const auto& line : split(output, '\n'))
      kept += (line.starts_with("DEBUG") || line.starts_with("VERBOSE") ? "" : line) + '\n';
    return kept;
  }
};

}  // namespace

const ContainerRuntime& apptainer() {
  static const Apptainer runtime;
  return runtime;
}

}  // namespace gpuvet
