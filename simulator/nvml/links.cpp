// NVLink and the fabric.
#include <span>

#include "simulator/nvml/library.hpp"

namespace gpuvet::simulator {
namespace {

constexpr int first_switch_bus = 0xc4;
constexpr unsigned recovery_action_field = 230;
/// Every link has counted these since the node was booted.
constexpr std::uint64_t old_errors = 1234;

int visible_links(const State& state, Handle handle) {
  const bool is_unconnected = state.wired_to(handle.position, 0) == to_nothing;
  return is_unconnected && state.behaves("unconnected_links", "absent") ? 0 : state.link_count;
}

/// The body is told whether the link is up.
template <typename Body>
nvmlReturn_t query_link(nvmlDevice_t device, unsigned link, Body body) {
  return query(device, [&](const State& state, Handle handle) {
    if (std::cmp_less(link, visible_links(state, handle)))
      return body(state, handle, state.is_link_up(handle.position, static_cast<int>(link)));
    if (state.behaves("link_past_last", "not-supported")) return NVML_ERROR_NOT_SUPPORTED;
    return link < most_links && state.behaves("link_past_last", "inactive") ? body(state, handle, false)
                                                                            : NVML_ERROR_INVALID_ARGUMENT;
  });
}

nvmlReturn_t read_field(nvmlDevice_t device, const State& node, Handle own, nvmlFieldValue_t& field) {
  field.valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
  if (field.fieldId == recovery_action_field && node.behaves("health_queries", "supported"))
    return answer(&field.value.uiVal, node.has(FaultKind::reset_required, {own.position}) ? 1 : 0);
  if (node.behaves("link_fields", "unsupported")) return NVML_ERROR_NOT_SUPPORTED;
  if (field.fieldId == NVML_FI_DEV_NVLINK_LINK_COUNT)
    return answer(&field.value.uiVal, visible_links(node, own));
  const bool is_blackwell = node.compute_capability >= 100;
  const bool counts_packets = field.fieldId == (is_blackwell ? 208 : NVML_FI_DEV_NVLINK_ERROR_DL_CRC);
  if (counts_packets || field.fieldId == (is_blackwell ? 215 : NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY)) {
    field.valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
    const bool is_noisy =
        counts_packets &&
        node.has(FaultKind::nvlink_errors, {.gpu = own.position, .link = static_cast<int>(field.scopeId)});
    return answer(&field.value.ullVal, old_errors + (is_noisy ? 500 * node.gpu(own.position).launches : 0));
  }
  if (field.fieldId != NVML_FI_DEV_NVLINK_GET_STATE || node.compute_capability < 90)
    return NVML_ERROR_NOT_SUPPORTED;
  return query_link(device, field.scopeId, [&](const State& state, Handle, bool is_up) {
    const int when_up =
        state.behaves("idle_links", "asleep") ? NVML_NVLINK_STATE_SLEEP : NVML_NVLINK_STATE_ACTIVE;
    return answer(&field.value.uiVal, is_up ? when_up : NVML_NVLINK_STATE_INACTIVE);
  });
}

}  // namespace

GPUVET_EXPORT nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t* fields) {
  return query(device, [&](const State& state, Handle handle) {
    for (auto& field : std::span{fields, static_cast<std::size_t>(count)})
      field.nvmlReturn = read_field(device, state, handle, field);
    return NVML_SUCCESS;
  });
}

GPUVET_EXPORT nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link, nvmlEnableState_t* enabled) {
  return query_link(device, link, [&](const State&, Handle, bool is_up) {
    return answer(enabled, is_up ? NVML_FEATURE_ENABLED : NVML_FEATURE_DISABLED);
  });
}

GPUVET_EXPORT nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t device, unsigned link,
                                                  nvmlIntNvLinkDeviceType_t* type) {
  return query_link(device, link, [&](const State& state, Handle, bool is_up) {
    if (!is_up) return answer(type, NVML_NVLINK_DEVICE_TYPE_UNKNOWN);
    return answer(type, state.topology == Topology::nvswitch ? NVML_NVLINK_DEVICE_TYPE_SWITCH
                                                             : NVML_NVLINK_DEVICE_TYPE_GPU);
  });
}

GPUVET_EXPORT nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t device, unsigned link, nvmlPciInfo_t* pci) {
  return query_link(device, link, [&](const State& state, Handle handle, bool is_up) {
    if (!is_up) return NVML_ERROR_NOT_SUPPORTED;
    const int far_end = state.wired_to(handle.position, static_cast<int>(link));
    fill_pci(pci,
             far_end == to_switch ? first_switch_bus + static_cast<int>(link % 4) : state.gpu(far_end).bus);
    return NVML_SUCCESS;
  });
}

GPUVET_EXPORT nvmlDeviceGetGpuFabricInfo(nvmlDevice_t device, nvmlGpuFabricInfo_t* fabric) {
  return query(device, [&](const State& state, Handle) {
    if (state.compute_capability < 90) return NVML_ERROR_NOT_SUPPORTED;
    *fabric = {};
    if (state.topology != Topology::nvswitch) return NVML_SUCCESS;
    return answer(&fabric->state, state.has(FaultKind::fabric_down) ? NVML_GPU_FABRIC_STATE_IN_PROGRESS
                                                                    : NVML_GPU_FABRIC_STATE_COMPLETED);
  });
}

}  // namespace gpuvet::simulator
