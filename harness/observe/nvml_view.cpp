#include "harness/observe/nvml_view.hpp"

#include <fmt/ranges.h>

#include <array>

#include "harness/base/files.hpp"
#include "harness/base/text.hpp"
#include "harness/observe/health_view.hpp"

namespace gpuvet {
namespace {

constexpr unsigned nvml_text_size = 96;
constexpr unsigned most_links = 36;
constexpr unsigned most_processes = 4096;

/// By NVML's number.
constexpr std::array architecture_names{"",       "",       "Kepler",       "Maxwell", "Pascal",   "Volta",
                                        "Turing", "Ampere", "Ada Lovelace", "Hopper",  "Blackwell"};

using Text = std::array<char, nvml_text_size>;

/// Such a NUMA node is only near the GPU. One that is the GPU's memory has no cores.
bool has_cores(unsigned numa_node) {
  return !trim(read_file(fmt::format("/sys/devices/system/node/node{}/cpulist", numa_node)).value_or(""))
              .empty();
}

bool is_numa_memory(const NvmlApi& nvml, nvmlDevice_t handle) {
  unsigned node = 0;
  const nvmlReturn_t result = nvml.numa_node(handle, &node);
  if (result != NVML_ERROR_FUNCTION_NOT_FOUND)
    return result == NVML_SUCCESS && static_cast<int>(node) >= 0 && !has_cores(node);
  // Drivers before 550 lack that query. Of the GPUs that they know, only the GH200 has such memory.
  Text name{};
  return nvml.name(handle, name.data(), nvml_text_size) == NVML_SUCCESS && contains(name.data(), "GH200");
}

Usage query_usage(const NvmlApi& nvml, nvmlDevice_t handle) {
  Usage usage;
  std::vector<nvmlProcessInfo_v2_t> processes(std::size_t{2} * most_processes);
  unsigned count = most_processes;
  usage.processes_result = nvml.compute_processes(handle, &count, processes.data());
  if (is_unsupported(usage.processes_result)) {
    count = most_processes;
    usage.processes_result = nvml.compute_processes_v3(handle, &count, processes.data());
  }
  for (unsigned i = 0; usage.processes_result == NVML_SUCCESS && i < count; ++i) {
    usage.compute_pids.push_back(processes[i].pid);
  }
  // The clients of MPS have a list of their own.
  count = most_processes;
  if (nvml.mps_processes(handle, &count, processes.data()) != NVML_SUCCESS) count = 0;
  for (unsigned i = 0; i < count; ++i) {
    if (!has(usage.compute_pids, processes[i].pid)) usage.compute_pids.push_back(processes[i].pid);
  }
  count = most_processes;
  usage.has_graphics = nvml.graphics_processes(handle, &count, processes.data()) == NVML_SUCCESS && count > 0;

  nvmlMemory_v2_t memory{.version = nvmlMemory_v2};
  usage.memory_result = nvml.memory(handle, &memory);
  usage.used_bytes = memory.used;
  usage.total_bytes = memory.total;
  usage.is_numa_memory = is_numa_memory(nvml, handle);
  return usage;
}

std::optional<NvLink> read_link(const NvmlApi& nvml, nvmlDevice_t handle, unsigned index) {
  NvLink link{.index = static_cast<int>(index)};
  // Only this field tells a link that sleeps to save power from one that is down.
  if (const auto state = read_field(nvml, handle, NVML_FI_DEV_NVLINK_GET_STATE, index);
      state.result == NVML_SUCCESS) {
    link.active = state.value != NVML_NVLINK_STATE_INACTIVE;
  } else {
    nvmlEnableState_t enabled = NVML_FEATURE_DISABLED;
    link.result = nvml.link_state(handle, index, &enabled);
    if (is_unsupported(link.result) || link.result == NVML_ERROR_INVALID_ARGUMENT) return std::nullopt;
    link.active = link.result == NVML_SUCCESS && enabled == NVML_FEATURE_ENABLED;
  }
  if (!link.active) return link;

  read_link_errors(nvml, handle, link);
  nvmlPciInfo_t remote{};
  if (nvml.link_remote_pci(handle, index, &remote) == NVML_SUCCESS)
    link.remote_pci = canonical_pci(remote.busId);
  nvmlIntNvLinkDeviceType_t type = NVML_NVLINK_DEVICE_TYPE_UNKNOWN;
  nvml.link_remote_type(handle, index, &type);
  // A switch that a virtual machine cannot see has a placeholder for an address.
  link.to_switch = type == NVML_NVLINK_DEVICE_TYPE_SWITCH || link.remote_pci.starts_with("ffff");
  return link;
}

std::vector<NvLink> read_links(const NvmlApi& nvml, nvmlDevice_t handle) {
  // A driver may count only the links that are up, so look past its count, but believe only active ones
  // there.
  const auto count = read_field(nvml, handle, NVML_FI_DEV_NVLINK_LINK_COUNT);
  const auto counted = count.result == NVML_SUCCESS ? count.value : most_links;
  std::vector<NvLink> links;
  for (unsigned index = 0; index < most_links; ++index) {
    const auto link = read_link(nvml, handle, index);
    if (link && (index < counted || link->active)) links.push_back(*link);
  }
  return links;
}

std::vector<MigInstance> read_instances(const NvmlApi& nvml, nvmlDevice_t parent) {
  unsigned capacity = 0;
  nvml.mig_capacity(parent, &capacity);
  std::vector<MigInstance> instances;
  for (unsigned index = 0; index < capacity; ++index) {
    nvmlDevice_t handle{};
    Text uuid{};
    if (nvml.mig_handle(parent, index, &handle) != NVML_SUCCESS) continue;
    if (nvml.uuid(handle, uuid.data(), nvml_text_size) != NVML_SUCCESS) continue;
    MigInstance instance{.uuid = uuid.data(), .usage = query_usage(nvml, handle)};
    nvml.gpu_instance_id(handle, &instance.gpu_instance);
    nvml.compute_instance_id(handle, &instance.compute_instance);
    instances.push_back(instance);
  }
  return instances;
}

void read_board(const NvmlApi& nvml, nvmlDevice_t handle, NvmlDevice& device) {
  if (Text serial{}; nvml.serial(handle, serial.data(), nvml_text_size) == NVML_SUCCESS)
    device.serial = serial.data();
  if (Text number{}; nvml.part_number(handle, number.data(), nvml_text_size) == NVML_SUCCESS)
    device.part_number = number.data();
  if (unsigned id = 0; nvml.module_id(handle, &id) == NVML_SUCCESS) device.board_position = id;
}

void read_details(const NvmlApi& nvml, nvmlDevice_t handle, NvmlDevice& device) {
  read_board(nvml, handle, device);
  if (Text name{}; nvml.name(handle, name.data(), nvml_text_size) == NVML_SUCCESS) device.name = name.data();
  if (unsigned code = 0; nvml.architecture(handle, &code) == NVML_SUCCESS && code < architecture_names.size())
    device.architecture = architecture_names.at(code);
  if (Text vbios{}; nvml.vbios(handle, vbios.data(), nvml_text_size) == NVML_SUCCESS)
    device.vbios = vbios.data();
  if (nvmlPciInfo_t pci{}; nvml.pci(handle, &pci) == NVML_SUCCESS) device.pci = canonical_pci(pci.busId);
  if (unsigned minor = 0; nvml.minor_number(handle, &minor) == NVML_SUCCESS) device.minor = minor;
  if (nvmlComputeMode_t mode{}; nvml.compute_mode(handle, &mode) == NVML_SUCCESS) device.compute_mode = mode;
  if (nvmlGpuFabricInfo_t fabric{}; nvml.fabric(handle, &fabric) == NVML_SUCCESS) {
    device.fabric = Fabric{.state = fabric.state,
                           .status = fabric.status,
                           .cluster = cluster_uuid(fmt::format("{:02x}", fmt::join(fabric.clusterUuid, ""))),
                           .clique = fabric.cliqueId};
  }
  unsigned current = 0;
  unsigned pending = 0;
  device.can_mig = nvml.mig_mode(handle, &current, &pending) == NVML_SUCCESS;
  device.mig_enabled = device.can_mig && current == NVML_DEVICE_MIG_ENABLE;
  if (device.mig_enabled) device.instances = read_instances(nvml, handle);
  device.usage = query_usage(nvml, handle);
  device.links = read_links(nvml, handle);
  device.health = read_health(nvml, handle);
}

void read_devices(const NvmlApi& nvml, NvmlView& view) {
  unsigned count = 0;
  view.library.init_result = nvml.device_count(&count);
  for (unsigned index = 0; index < count; ++index) {
    nvmlDevice_t handle{};
    Text uuid{};
    nvmlReturn_t result = nvml.handle_by_index(index, &handle);
    if (result == NVML_SUCCESS) result = nvml.uuid(handle, uuid.data(), nvml_text_size);
    if (result == NVML_SUCCESS) {
      read_details(nvml, handle, view.devices.emplace_back(NvmlDevice{.uuid = uuid.data()}));
    } else if (result != NVML_ERROR_NO_PERMISSION) {
      view.unreachable.push_back(result);
    }
  }
}

}  // namespace

NvmlView read_nvml_view() {
  NvmlView view;
  try {
    const NvmlApi nvml;
    view.library = {.path = nvml.library.path(), .init_result = nvml.init()};
    if (!view.library.works()) return view;
    if (Text version{}; nvml.driver_version(version.data(), nvml_text_size) == NVML_SUCCESS)
      view.driver_version = version.data();
    read_devices(nvml, view);
  } catch (const LibraryError& error) {
    view.library.error = error.what();
  }
  return view;
}

Usage read_usage(const NvmlApi& nvml, const std::string& gpu_id) {
  nvmlDevice_t handle{};
  const nvmlReturn_t result = nvml.handle_by_uuid(gpu_id.c_str(), &handle);
  return result == NVML_SUCCESS ? query_usage(nvml, handle)
                                : Usage{.processes_result = result, .memory_result = result};
}

}  // namespace gpuvet
