#include "harness/platform/containers/runtime.hpp"
#include <fmt/ranges.h>
#include <stdexcept>
#include "harness/base/installation.hpp"
#include "harness/base/pattern.hpp"
#include "harness/base/text.hpp"
#include "harness/model/modes.hpp"

namespace gpuvet {
namespace {

const Installation inside{.program = "/.gpuvet/bin/gpuvet", .prefix = "/.gpuvet"};

}  // namespace

const ContainerRuntime& runtime_named(const std::string& name) {
  for (const ContainerRuntime* runtime : {&podman(), &enroot()}) {
    if (runtime->name() == name) return *runtime;
  }
  return apptainer();
}

const ContainerRuntime& runtime_of(Mode mode) {
  if (mode == Mode::host) throw std::logic_error{"no runtime has the host mode"};
  return runtime_named(std::string{type_of(mode).runtime});
}

std::string program_inside() { return inside.program; }

std::string nccl_inside(const Container& container) {
  return container.nccl.empty() ? "" : inside.prefix / "nccl/libnccl.so.2";
}

Command helper_in_container(const Container& container, Mode mode, const std::string& role,
                            LaunchOptions options) {
  const Installation here;
  options.skips_entry_point = true;
  options.mounts.push_back({here.program, inside.program});
  options.mounts.push_back({here.libraries(), inside.libraries()});
  if (!container.nccl.empty()) options.mounts.push_back({container.nccl, nccl_inside(container)});
  return runtime_of(mode).command(container, mode, {inside.program, "helper", role}, options);
}

std::optional<fs::path> on_path_or_bundled(const std::vector<std::string>& programs) {
  for (const auto& name : programs) {
    if (auto path = find_program(name)) return path;
  }
  const auto bundled = Installation{}.bundled(programs.front());
  return path_exists(bundled) ? std::optional{fs::canonical(bundled)} : std::nullopt;
}

InstalledRuntime ask_for_version(const fs::path& path, const std::string& argument, const std::string& line,
                                 Deadline deadline, int cancel) {
  const auto answer = run_to_end({.words = {path, argument}}, deadline, cancel);
  const Pattern version{line};
  for (const auto& printed : split(answer.output, '\n')) {
    if (version.in(printed)) return {.path = path, .version = trim(printed)};
  }
  return {.path = path,
          .error_text = fmt::format("`{} {}` failed: {}", path.string(), argument,
                                    answer.status ? trim(answer.output) : "no answer in time")};
}

bool has_suffix_of_image_file(const std::string& text) {
  static const Pattern suffix{R"(\.(?:sif|simg|sqsh|sqfs|squashfs)$)"};
  return suffix.in(text);
}

std::optional<fs::path> image_path_in(const std::string& text, const fs::path& folder) {
  const auto path = fs::absolute(folder / text);
  const bool is_path = text.starts_with('/') || text.starts_with('.') || path_exists(path) ||
                       (has_suffix_of_image_file(text) && !contains(text, ":"));
  return is_path ? std::optional{path} : std::nullopt;
}

std::vector<Mount> all_mounts(const Container& container, const LaunchOptions& options) {
  auto mounts = options.mounts;
  for (const auto& folder : container.shared_folders) mounts.push_back({folder, folder, false});
  return mounts;
}

std::string mount_option(const Mount& mount) {
  const auto csv = [](const std::string& field) {
    return fmt::format("\"{}\"", fmt::join(split(field, '"'), "\"\""));
  };
  return fmt::format("--mount=type=bind,{},{}{}", csv("src=" + mount.source), csv("dst=" + mount.destination),
                     mount.is_read_only ? ",ro" : "");
}

void add_to_search_path(Environment& environment, const fs::path& folder) {
  auto& search_path = environment["PATH"];
  search_path += (search_path.empty() ? "" : ":") + folder.string();
}

}  // namespace gpuvet
