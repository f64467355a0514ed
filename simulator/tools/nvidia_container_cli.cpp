// The simulated `nvidia-container-cli configure`. Like the real one, it puts the driver's libraries and
// nvidia-smi into the container's root, and refuses a device that it does not know.
#include <sys/stat.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

#include "simulator/node/clients.hpp"

namespace gpuvet::simulator {
namespace {

namespace fs = std::filesystem;

/// `list` has "all", indices into the GPUs that we can see, or full UUIDs.
std::set<int> select_devices(const State& state, const std::string& list) {
  std::set<int> selected;
  std::istringstream entries{list};
  for (std::string entry; std::getline(entries, entry, ',');) {
    bool is_known = entry == "all";
    for (int position = 0, index = 0; position < state.gpu_count; ++position) {
      if (!is_granted(state, position)) continue;
      const GpuState& gpu = state.gpu(position);
      bool is_named = entry == std::to_string(index++) || entry == "all" ||
                      entry == std::string{"GPU-"} + gpu.uuid.data();
      for (const Text& uuid : gpu.instance_uuids)
        is_named = is_named || entry == std::string{"MIG-"} + uuid.data();
      if (is_named) selected.insert(position);
      is_known = is_known || is_named;
    }
    if (!is_known) throw std::runtime_error{"device error: " + entry + ": unknown device"};
  }
  return selected;
}

bool shares_host_devices(const fs::path& root) {
  std::error_code error;
  return fs::equivalent("/dev", root / "dev", error);
}

void inject(const fs::path& source, const fs::path& folder) {
  fs::create_directories(folder);
  fs::copy_file(source, folder / source.filename(), fs::copy_options::overwrite_existing);
}

void configure(const fs::path& node, const fs::path& root, const std::string& devices,
               const std::set<std::string>& flags) {
  const State* state = attached_state();
  if (state == nullptr || !state->is_driver_loaded())
    throw std::runtime_error{"initialization error: nvml error: driver not loaded"};
  if (state->has(FaultKind::driver_mismatch))
    throw std::runtime_error{"initialization error: nvml error: driver/library version mismatch"};
  const auto selected = select_devices(*state, devices);

  // Both are folders that the image's loader searches by itself.
  const auto libraries =
      root / (fs::exists(root / "etc/debian_version") ? "usr/lib/x86_64-linux-gnu" : "usr/lib64");
  if (flags.contains("--compute")) inject(node / "lib/libcuda.so.1", libraries);
  if (flags.contains("--utility")) {
    inject(node / "lib/libnvidia-ml.so.1", libraries);
    inject(node / "bin/nvidia-smi", root / "usr/bin");
  }
  if (shares_host_devices(root)) return;
  fs::create_directories((root / exposed_gpus_file).parent_path());
  std::ofstream exposed{root / exposed_gpus_file};
  for (const int position : selected) exposed << position << '\n';
}

}  // namespace
}  // namespace gpuvet::simulator

int main(int count, char** arguments) {
  const std::vector<std::string> words{arguments, arguments + count};
  try {
    std::string devices;
    bool configures = false;
    for (const auto& word : words) {
      if (word.starts_with("--device=")) devices = word.substr(word.find('=') + 1);
      configures = configures || word == "configure";
    }
    if (!configures) throw std::runtime_error{"the simulator has only the configure command"};
    // Apptainer gives us an empty environment but our full path. Enroot does the reverse.
    const auto found_in = std::filesystem::path{words.front()}.parent_path().parent_path();
    if (!found_in.empty()) setenv(gpuvet::simulator::folder_variable, found_in.c_str(), 1);
    gpuvet::simulator::configure(gpuvet::simulator::node_folder(), words.back(), devices,
                                 {words.begin(), words.end()});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "nvidia-container-cli: %s\n", error.what());
    return 1;
  }
}
