#include "harness/observe/xid_watch.hpp"

#include <thread>

#include "harness/platform/nvidia/nvml_api.hpp"

namespace gpuvet {

void watch_xids(const std::vector<Gpu>& gpus, const std::function<void(const XidsSeen&)>& publish) {
  constexpr unsigned milliseconds_per_wait = 25;
  constexpr int most_events_at_once = 1000;

  const NvmlApi nvml;
  nvml.init();
  nvmlEventSet_t events{};
  const int created = nvml.create_event_set(&events);
  XidsSeen seen;
  std::map<nvmlDevice_t, std::string> uuids;
  for (const auto& gpu : gpus) {
    if (seen.contains(gpu.uuid)) continue;
    nvmlDevice_t handle{};
    int& result = seen[gpu.uuid].result = created;
    if (result == NVML_SUCCESS) result = nvml.handle_by_uuid(gpu.uuid.c_str(), &handle);
    if (result == NVML_SUCCESS) result = nvml.register_events(handle, nvmlEventTypeXidCriticalError, events);
    if (result == NVML_SUCCESS) uuids[handle] = gpu.uuid;
  }

  for (;;) {
    publish(seen);
    int result = uuids.empty() ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
    for (int count = 0; result == NVML_SUCCESS && count < most_events_at_once; ++count) {
      nvmlEventData_t event{};
      result = nvml.await_event(events, &event, milliseconds_per_wait);
      if (result == NVML_SUCCESS && uuids.contains(event.device))
        ++seen[uuids.at(event.device)].counts[static_cast<int>(event.eventData)];
    }
    if (result == NVML_SUCCESS || result == NVML_ERROR_TIMEOUT) continue;
    for (const auto& [handle, uuid] : uuids) seen[uuid].result = result;
    std::this_thread::sleep_for(std::chrono::milliseconds{milliseconds_per_wait});
  }
}

}  // namespace gpuvet
