#include "harness/platform/containers/container.hpp"

#include <fmt/ranges.h>

#include "harness/base/installation.hpp"
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/model/formatting.hpp"

namespace gpuvet {
namespace {

const Installation inside{.program = "/.gpuvet/bin/gpuvet", .prefix = "/.gpuvet"};

std::vector<std::string> exec_words(const Container& container, Mode mode) {
  std::vector<std::string> words{"exec"};
  // Older SingularityCE ignores --nvccli on its own.
  if (mode == Mode::nvccli && !container.runtime.is_apptainer()) words.emplace_back("--nv");
  if (mode != Mode::none) words.push_back(fmt::format("--{}", mode));
  append(words, container.options);
  return words;
}

}  // namespace

std::string absolute_image(const std::string& image) {
  return contains(image, "://") ? image : fs::absolute(image).string();
}

std::string mount_option(const std::string& source, const std::string& destination, bool read_only) {
  const auto csv = [](const std::string& field) {
    return fmt::format("\"{}\"", fmt::join(split(field, '"'), "\"\""));
  };
  return fmt::format("--mount=type=bind,{},{}{}", csv("src=" + source), csv("dst=" + destination),
                     read_only ? ",ro" : "");
}

std::string Container::nccl_inside() const { return nccl.empty() ? "" : inside.prefix / "nccl/libnccl.so.2"; }

Command Container::helper_command(Mode mode, const std::string& role,
                                  const std::vector<std::string>& more_options, bool verbose) const {
  const Installation here;
  auto own_options = more_options;
  own_options.push_back(mount_option(here.program, inside.program, true));
  own_options.push_back(mount_option(here.libraries(), inside.libraries(), true));
  if (!nccl.empty()) own_options.push_back(mount_option(nccl, nccl_inside(), true));
  auto helper = command(mode, own_options, {inside.program, "helper", role});
  if (verbose) helper.words.insert(helper.words.begin() + 1, "--debug");
  return helper;
}

Command Container::command(Mode mode, const std::vector<std::string>& more_options,
                           const std::vector<std::string>& program) const {
  Command command{.words = {runtime.path}};
  auto& words = command.words;
  append(words, exec_words(*this, mode));
  append(words, more_options);
  for (const auto& folder : shared_folders) words.push_back(mount_option(folder, folder, false));
  words.push_back(image);
  append(words, program);

  command.environment[runtime.is_apptainer() ? "APPTAINER_TMPDIR" : "SINGULARITY_TMPDIR"] = scratch;
  // A runtime from a conda environment keeps squashfuse and unsquashfs beside itself.
  auto& search_path = command.environment["PATH"];
  search_path += (search_path.empty() ? "" : ":") + fs::path{runtime.path}.parent_path().string();
  return command;
}

std::string Container::usage_line(Mode mode) const {
  std::vector<std::string> words{fs::path{runtime.path}.filename()};
  append(words, exec_words(*this, mode));
  append(words, {is_minimal_image ? "IMAGE.sif" : image, "COMMAND"});
  return shell_line(words);
}

}  // namespace gpuvet
