#include "harness/run/container_setup.hpp"

#include "harness/base/ranges.hpp"
#include "harness/platform/containers/minimal_image.hpp"

namespace gpuvet {
namespace {

/// A site points these at a disk that is large enough for an unpacked image.
fs::path scratch_parent() {
  for (const char* name : {"APPTAINER_TMPDIR", "SINGULARITY_TMPDIR"}) {
    if (const auto folder = variable(name); folder && !folder->empty()) return *folder;
  }
  return fs::temp_directory_path();
}

}  // namespace

Container make_room_for_container(const RunOptions& options, std::optional<ScratchFolder>& scratch) {
  try {
    const auto& folder = scratch.emplace("gpuvet", scratch_parent()).path();
    return {.image = options.image.empty() ? private_minimal_image(folder).string()
                                           : absolute_image(options.image),
            .is_minimal_image = options.image.empty(),
            .scratch = folder};
  } catch (const std::system_error& error) {
    scratch.reset();
    return {.scratch_trouble = error.code().message()};
  }
}

void equip_container(Container& container, ContainerRuntime runtime, const RunOptions& options,
                     const std::string& hosts_nccl) {
  container.runtime = std::move(runtime);
  container.shared_folders = options.shared_folders;
  container.nccl = path_exists(options.our_nccl) ? fs::canonical(options.our_nccl).string() : hosts_nccl;
  container.options =
      those(necessary_options(container.runtime, container.image),
            [&](const std::string& option) { return !has(options.runtime_arguments, option); });
  append(container.options, options.runtime_arguments);
}

}  // namespace gpuvet
