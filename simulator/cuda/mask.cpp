#include "simulator/cuda/mask.hpp"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <sstream>

#include "harness/base/ranges.hpp"
#include "simulator/node/clients.hpp"

namespace gpuvet::simulator {
namespace {

using enum FaultKind;

std::vector<DeviceId> all_devices(const State& state) {
  std::vector<int> positions;
  for (int position = 0; position < state.gpu_count; ++position) {
    const bool is_sound = !state.has(off_bus, {position}) && !state.has(gpu_uninitialised, {position});
    if (is_sound && is_granted(state, position)) positions.push_back(position);
  }
  const char* order = std::getenv("CUDA_DEVICE_ORDER");
  if (order == nullptr || std::string_view{order} != "PCI_BUS_ID") {
    std::ranges::sort(positions, {}, [&](int position) { return state.gpu(position).cuda_rank; });
  }
  std::vector<DeviceId> devices;
  for (const int position : positions) {
    if (state.instance_count == 0) devices.push_back({position, -1});
    for (int instance = 0; instance < state.instance_count; ++instance)
      devices.push_back({position, instance});
  }
  return devices;
}

bool is_named(const State& state, DeviceId device, const std::string& entry) {
  const GpuState& gpu = state.gpu(device.position);
  const std::string whole = std::string{"GPU-"} + gpu.uuid.data();
  if (device.instance < 0) return whole.starts_with(entry);
  const std::string own =
      std::string{"MIG-"} + gpu.instance_uuids.at(static_cast<std::size_t>(device.instance)).data();
  return own.starts_with(entry) || entry == "MIG-" + whole + "/" + std::to_string(device.instance + 1) + "/0";
}

std::optional<DeviceId> by_uuid(const State& state, const std::vector<DeviceId>& all, std::string entry) {
  if (state.behaves("upper_case_uuid", "accepted") && !entry.starts_with("MIG-GPU-")) {
    std::transform(entry.begin() + 4, entry.end(), entry.begin() + 4,
                   [](unsigned char letter) { return std::tolower(letter); });
  }
  const auto named = filtered(all, [&](DeviceId device) { return is_named(state, device, entry); });
  if (named.empty() || (named.size() > 1 && state.behaves("ambiguous_prefix", "ends-list")))
    return std::nullopt;
  return named.front();
}

/// Whatever follows the digits is ignored.
std::optional<DeviceId> by_index(const std::vector<DeviceId>& all, const std::string& entry) {
  char* end = nullptr;
  const long index = std::strtol(entry.c_str(), &end, 10);
  if (end == entry.c_str() || index < 0 || std::cmp_greater_equal(index, all.size())) return std::nullopt;
  return all[static_cast<std::size_t>(index)];
}

CUresult apply_mask(const State& state, const std::string& mask, std::vector<DeviceId>& devices) {
  const auto is_uuid = [](const std::string& text) {
    return text.starts_with("GPU-") || text.starts_with("MIG-");
  };
  const auto all = std::exchange(devices, {});
  std::istringstream entries{mask};
  // The first entry fixes the kind, and the first that cannot be used ends the list.
  for (std::string entry; std::getline(entries, entry, ',') && is_uuid(entry) == is_uuid(mask);) {
    const auto device = is_uuid(entry) ? by_uuid(state, all, entry) : by_index(all, entry);
    if (!device) break;
    if (!has(devices, *device)) {
      devices.push_back(*device);
    } else if (state.behaves("repeated_mask_entry", "ends-list")) {
      break;
    } else {
      return state.behaves("repeated_mask_entry", "no-device") ? CUDA_ERROR_NO_DEVICE
                                                               : CUDA_ERROR_INVALID_DEVICE;
    }
  }
  return CUDA_SUCCESS;
}

}  // namespace

CUresult enumerate_devices(const State& state, std::vector<DeviceId>& devices) {
  devices = all_devices(state);
  if (devices.empty()) return CUDA_ERROR_NO_DEVICE;
  if (const char* mask = std::getenv("CUDA_VISIBLE_DEVICES")) {
    if (const CUresult result = apply_mask(state, mask, devices); result != CUDA_SUCCESS) return result;
  }
  if (devices.empty()) return state.behaves("empty_mask", "no-device") ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
  if (state.instance_count > 0 && state.behaves("mig_per_process", "one")) devices.resize(1);
  return CUDA_SUCCESS;
}

}  // namespace gpuvet::simulator
