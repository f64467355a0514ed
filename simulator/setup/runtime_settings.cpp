#include "simulator/setup/runtime_settings.hpp"

#include <fmt/ranges.h>
#include <sys/utsname.h>

#include <nlohmann/json.hpp>

#include "harness/base/text.hpp"
#include "harness/model/host_paths.hpp"
#include "simulator/node/clients.hpp"

namespace gpuvet::simulator {
namespace {

using Spec = nlohmann::json;

/// Where the loaders of Red Hat's and of Debian's images look by themselves.
std::vector<fs::path> library_folders() {
  utsname system{};
  uname(&system);
  return {"/usr/lib64", fmt::format("/usr/lib/{}-linux-gnu", std::data(system.machine))};
}

Spec bind_mount(const fs::path& source, const fs::path& destination) {
  return {{"hostPath", source}, {"containerPath", destination}, {"options", {"rbind"}}};
}

/// A file that leads to the machine's own device goes in as a device, so that cgroups govern it.
void add_gpu_file(Spec& edits, const fs::path& file) {
  if (fs::is_symlink(file)) {
    edits["deviceNodes"].push_back({{"path", file}, {"hostPath", fs::read_symlink(file)}});
  } else {
    edits["mounts"].push_back(bind_mount(file, file));
  }
}

/// As in nvidia-ctk's spec, each GPU is named by its index and by its UUID.
Spec cdi_devices(const State& state, const HostPaths& paths) {
  auto devices = Spec::array();
  Spec all;
  for (int position = 0, index = 0; position < state.gpu_count; ++position) {
    const GpuState& gpu = state.gpu(position);
    const auto file = paths.gpu_file(gpu.minor);
    if (!fs::is_symlink(file) && !path_exists(file)) continue;
    Spec edits;
    add_gpu_file(edits, file);
    add_gpu_file(all, file);
    std::vector<std::string> names{std::to_string(index++), "GPU-" + std::string{gpu.uuid.data()}};
    for (int instance = 0; instance < state.instance_count; ++instance)
      names.push_back("MIG-" + std::string{gpu.instance_uuids.at(static_cast<std::size_t>(instance)).data()});
    for (const auto& name : names) devices.push_back({{"name", name}, {"containerEdits", edits}});
  }
  if (!devices.empty()) devices.push_back({{"name", "all"}, {"containerEdits", all}});
  return devices;
}

Spec cdi_spec(const State& state, const fs::path& folder, const fs::path& parts) {
  const HostPaths paths{folder};
  // An empty folder hides the GPUs that were not asked for.
  Spec mounts{bind_mount(folder, folder),
              {{"hostPath", "tmpfs"},
               {"type", "tmpfs"},
               {"containerPath", folder / "dev"},
               {"options", {"mode=755"}}},
              bind_mount(parts / "nvidia-smi", "/usr/bin/nvidia-smi")};
  for (const auto& file : {paths.control_file(), paths.uvm_file(), paths.shared_memory(),
                           folder / "dev/infiniband", folder / "dev/nvidia-caps-imex-channels"}) {
    if (path_exists(file)) mounts.push_back(bind_mount(file, file));
  }
  const auto cuda =
      state.has(FaultKind::stale_cdi) ? folder / "lib/libcuda.so.535.104.05" : parts / "libcuda.so.1";
  for (const auto& libraries : library_folders()) {
    mounts.push_back(bind_mount(cuda, libraries / "libcuda.so.1"));
    mounts.push_back(bind_mount(parts / "libnvidia-ml.so.1", libraries / "libnvidia-ml.so.1"));
    // This stands for an image that has libibverbs.
    if (state.has_adapters())
      mounts.push_back(bind_mount(parts / "libibverbs.so.1", libraries / "libibverbs.so.1"));
  }
  const Spec variables{fmt::format("{}={}", folder_variable, folder.string()),
                       fmt::format("{}={}", mode_variable, Mode::cdi)};
  return {{"cdiVersion", "0.5.0"},
          {"kind", "nvidia.com/gpu"},
          {"devices", cdi_devices(state, paths)},
          {"containerEdits", {{"env", variables}, {"mounts", mounts}}}};
}

std::string enroots_fstab(const State& state, const fs::path& folder, const fs::path& parts) {
  const auto line = [](const fs::path& source, const fs::path& destination) {
    return fmt::format("{} {} none x-create=auto,rbind\n", fmt::join(split(source.string(), ' '), "\\040"),
                       fmt::join(split(destination.string(), ' '), "\\040"));
  };
  auto text = line(folder, folder);
  for (const auto& libraries : state.has_adapters() ? library_folders() : std::vector<fs::path>{})
    text += line(parts / "libibverbs.so.1", libraries / "libibverbs.so.1");
  return text;
}

}  // namespace

Environment write_runtime_settings(const State& state, const fs::path& folder, const fs::path& parts) {
  const auto put = [&](const char* name, const std::string& text) {
    fs::create_directories((folder / name).parent_path());
    replace_file(folder / name, text);
  };
  const auto text_of = [](const Spec& value) {
    return value.dump(-1, ' ', false, Spec::error_handler_t::replace);
  };
  put("etc/cdi/nvidia.json", text_of(cdi_spec(state, folder, parts)));
  put("etc/containers.conf", fmt::format("[engine]\ncdi_spec_dirs = [{}]\n", text_of(folder / "etc/cdi")));
  put("etc/enroot/mounts.d/node.fstab", enroots_fstab(state, folder, parts));
  put("etc/enroot/environ.d/node.env",
      fmt::format("{}={}\n{}={}\n", folder_variable, folder.string(), mode_variable, Mode::enroot));
  return {{"CONTAINERS_CONF_OVERRIDE", folder / "etc/containers.conf"},
          {"ENROOT_CONFIG_PATH", folder / "etc/enroot"}};
}

}  // namespace gpuvet::simulator
