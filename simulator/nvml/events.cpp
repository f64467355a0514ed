// Xid events.
#include <algorithm>
#include <chrono>
#include <thread>
#include <vector>

#include "simulator/nvml/library.hpp"

namespace gpuvet::simulator {

using EventSet = std::vector<nvmlEventData_t>;

GPUVET_EXPORT nvmlEventSetCreate(nvmlEventSet_t* set) {
  if (initialised_state() == nullptr) return NVML_ERROR_UNINITIALIZED;
  return answer(set, reinterpret_cast<nvmlEventSet_t>(new EventSet));
}

GPUVET_EXPORT nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types, nvmlEventSet_t set) {
  const nvmlReturn_t result = query(device, [](const State& state, Handle) {
    return state.behaves("health_queries", "supported") ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
  });
  if (result != NVML_SUCCESS || (types & nvmlEventTypeXidCriticalError) == 0) return result;
  const int position = handle_of(device)->position;
  for (const Fault& fault : initialised_state()->faults()) {
    // A GPU's first kernel raises its Xids, and nothing from before registration is delivered.
    if (fault.kind == FaultKind::xid && fault.place.gpu == position &&
        initialised_state()->gpu(position).launches == 0)
      reinterpret_cast<EventSet*>(set)->push_back({.device = device,
                                                   .eventType = nvmlEventTypeXidCriticalError,
                                                   .eventData = static_cast<unsigned>(fault.xid)});
  }
  return result;
}

GPUVET_EXPORT nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t* event, unsigned milliseconds) {
  auto& coming = *reinterpret_cast<EventSet*>(set);
  const auto due = std::ranges::find_if(coming, [](const nvmlEventData_t& one) {
    return initialised_state()->gpu(handle_of(one.device)->position).launches > 0;
  });
  if (due == coming.end()) {
    std::this_thread::sleep_for(std::chrono::milliseconds{milliseconds});
    return NVML_ERROR_TIMEOUT;
  }
  *event = *due;
  coming.erase(due);
  return NVML_SUCCESS;
}

}  // namespace gpuvet::simulator
