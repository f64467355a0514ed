#include "harness/run/container_setup.hpp"
#include "harness/platform/containers/minimal_image.hpp"

namespace gpuvet {

Container make_room_for_container(const ContainerRuntime& runtime, const RunOptions& options,
                                  std::optional<ScratchFolder>& scratch) {
  try {
    const auto& folder = scratch.emplace("gpuvet", runtime.temporary_folder()).path();
    return {.remedies = runtime.remedies(),
            .image = options.image.empty() ? private_minimal_image(folder).string()
                                           : absolute_image(options.image),
            .is_minimal_image = options.image.empty(),
            .scratch = folder};
  } catch (const std::system_error& error) {
    scratch.reset();
    return {.remedies = runtime.remedies(), .scratch_trouble = error.code().message()};
  }
}

void complete_container(Container& container, const ContainerRuntime& runtime, const RunOptions& options,
                        const std::string& hosts_nccl) {
  container.shared_folders = options.shared_folders;
  container.nccl = path_exists(options.our_nccl) ? fs::canonical(options.our_nccl).string() : hosts_nccl;
  container.options = filtered(runtime.necessary_options(container), [&](const std::string& option) {
    return !has(options.runtime_arguments, option);
  });
  append(container.options, options.runtime_arguments);
}

}  // namespace gpuvet
