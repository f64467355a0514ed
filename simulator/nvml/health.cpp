// The health queries, all answering for a sound GPU. A recording from real hardware checks which are
// supported.
#include <chrono>
#include <thread>

#include "simulator/nvml/library.hpp"

namespace gpuvet::simulator {
namespace {

template <typename Target, typename Value>
nvmlReturn_t healthy(nvmlDevice_t device, Target* target, Value value, int from_capability = 0,
                     int below_capability = 1000) {
  return query(device, [&](const State& state, Handle) {
    const bool applies =
        state.compute_capability >= from_capability && state.compute_capability < below_capability;
    return applies && state.behaves("health_queries", "supported") ? answer(target, value)
                                                                   : NVML_ERROR_NOT_SUPPORTED;
  });
}

}  // namespace

GPUVET_EXPORT nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t /*type*/,
                                          nvmlEccCounterType_t /*counter*/, unsigned long long* count) {
  return healthy(device, count, 0);
}

GPUVET_EXPORT nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned* corrected, unsigned* uncorrected,
                                        unsigned* pending, unsigned* failed) {
  *uncorrected = *pending = *failed = 0;
  return healthy(device, corrected, 0, 80);
}

GPUVET_EXPORT nvmlDeviceGetRetiredPagesPendingStatus(nvmlDevice_t device, nvmlEnableState_t* pending) {
  return healthy(device, pending, NVML_FEATURE_DISABLED, 0, 80);
}

GPUVET_EXPORT nvmlDeviceGetCurrPcieLinkWidth(nvmlDevice_t device, unsigned* lanes) {
  return healthy(device, lanes, 16);
}

GPUVET_EXPORT nvmlDeviceGetCurrPcieLinkGeneration(nvmlDevice_t device, unsigned* generation) {
  return healthy(device, generation, 4);
}

GPUVET_EXPORT nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device, unsigned long long* reasons) {
  return healthy(device, reasons, nvmlClocksEventReasonGpuIdle);
}

GPUVET_EXPORT nvmlEventSetCreate(nvmlEventSet_t* set) {
  return answer(set, reinterpret_cast<nvmlEventSet_t>(initialised_state()));
}

GPUVET_EXPORT nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types,
                                       nvmlEventSet_t /*set*/) {
  return healthy(device, &types, types);
}

GPUVET_EXPORT nvmlEventSetWait_v2(nvmlEventSet_t /*set*/, nvmlEventData_t* /*event*/, unsigned milliseconds) {
  std::this_thread::sleep_for(std::chrono::milliseconds{milliseconds});
  return NVML_ERROR_TIMEOUT;
}

}  // namespace gpuvet::simulator
