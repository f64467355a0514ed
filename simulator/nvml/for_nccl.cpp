// What a real NCCL asks of NVML, and gpuvet does not.
#include <strings.h>

#include <cstring>

#include "simulator/nvml/library.hpp"

namespace gpuvet::simulator {

extern "C" __attribute__((visibility("default"))) const char* nvmlErrorString(nvmlReturn_t result) {
  return result == NVML_ERROR_GPU_IS_LOST ? "GPU is lost" : "Unknown Error";
}

GPUVET_EXPORT nvmlInit() { return nvmlInit_v2(); }

GPUVET_EXPORT nvmlDeviceGetCount(unsigned* count) { return nvmlDeviceGetCount_v2(count); }

GPUVET_EXPORT nvmlDeviceGetHandleByIndex(unsigned index, nvmlDevice_t* device) {
  return nvmlDeviceGetHandleByIndex_v2(index, device);
}

GPUVET_EXPORT nvmlDeviceGetHandleByPciBusId(const char* address, nvmlDevice_t* device) {
  for (unsigned index = 0; nvmlDeviceGetHandleByIndex_v2(index, device) == NVML_SUCCESS; ++index) {
    nvmlPciInfo_t pci{};
    nvmlDeviceGetPciInfo_v3(*device, &pci);
    if (strcasecmp(pci.busIdLegacy, address) == 0 || strcasecmp(pci.busId, address) == 0) return NVML_SUCCESS;
  }
  return NVML_ERROR_NOT_FOUND;
}

GPUVET_EXPORT nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int* major, int* minor) {
  return query(device, [&](const State& state, Handle) {
    *minor = state.compute_capability % 10;
    return answer(major, state.compute_capability / 10);
  });
}

GPUVET_EXPORT nvmlDeviceGetP2PStatus(nvmlDevice_t device, nvmlDevice_t peer, nvmlGpuP2PCapsIndex_t /*kind*/,
                                     nvmlGpuP2PStatus_t* status) {
  return query(device, [&](const State& state, Handle handle) {
    const Handle* other = handle_of(peer);
    if (other == nullptr) return NVML_ERROR_INVALID_ARGUMENT;
    const bool works =
        handle.position == other->position || state.has_peer_access(handle.position, other->position);
    return answer(status, works ? NVML_P2P_STATUS_OK : NVML_P2P_STATUS_NOT_SUPPORTED);
  });
}

GPUVET_EXPORT nvmlDeviceGetNvLinkCapability(nvmlDevice_t device, unsigned link,
                                            nvmlNvLinkCapability_t /*kind*/, unsigned* has_it) {
  nvmlEnableState_t enabled{};
  const nvmlReturn_t result = nvmlDeviceGetNvLinkState(device, link, &enabled);
  return result == NVML_SUCCESS ? answer(has_it, initialised_state()->has(FaultKind::nccl_off_nvlink) ? 0 : 1)
                                : result;
}

// This call has the old, shorter record, which starts with the short address.
GPUVET_EXPORT nvmlDeviceGetNvLinkRemotePciInfo(nvmlDevice_t device, unsigned link, nvmlPciInfo_t* pci) {
  nvmlPciInfo_t whole{};
  const nvmlReturn_t result = nvmlDeviceGetNvLinkRemotePciInfo_v2(device, link, &whole);
  std::memcpy(pci->busIdLegacy, whole.busIdLegacy, sizeof whole.busIdLegacy);
  return result;
}

}  // namespace gpuvet::simulator
