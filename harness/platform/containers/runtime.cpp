#include "harness/platform/containers/runtime.hpp"
#include <fmt/format.h>
#include <stdexcept>
#include "harness/base/installation.hpp"
#include "harness/base/text.hpp"
#include "harness/model/modes.hpp"

namespace gpuvet {
namespace {

const Installation inside{.program = "/.gpuvet/bin/gpuvet", .prefix = "/.gpuvet"};

}  // namespace

const ContainerRuntime& runtime_of(Mode mode) {
  for (const ContainerRuntime* runtime : {&apptainer()}) {
    if (runtime->name() == type_of(mode).runtime) return *runtime;
  }
  throw std::logic_error{fmt::format("no runtime has the mode {}", mode)};
}

std::string absolute_image(const std::string& image) {
  return contains(image, "://") ? image : fs::absolute(image).string();
}

std::string nccl_inside(const Container& container) {
  return container.nccl.empty() ? "" : inside.prefix / "nccl/libnccl.so.2";
}

Command helper_in_container(const Container& container, Mode mode, const std::string& role,
                            LaunchOptions options) {
  const Installation here;
  options.mounts.push_back({here.program, inside.program});
  options.mounts.push_back({here.libraries(), inside.libraries()});
  if (!container.nccl.empty()) options.mounts.push_back({container.nccl, nccl_inside(container)});
  return runtime_of(mode).command(container, mode, {inside.program, "helper", role}, options);
}

}  // namespace gpuvet
