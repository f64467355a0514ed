#include "harness/observe/health_view.hpp"

#include <fmt/format.h>
#include <functional>

namespace gpuvet {
namespace {

// By number, since older headers lack the newer names.
constexpr unsigned recovery_action_field = 230;
constexpr unsigned blackwell_bad_packets_field = 208;
constexpr unsigned blackwell_recoveries_field = 215;

template <typename Value, typename Query, typename... Which>
Reading reading_of(Query query, nvmlDevice_t handle, Which... which) {
  Value value{};
  const int result = query(handle, which..., &value);
  return {result, static_cast<std::uint64_t>(value)};
}

/// For a query that fills in a record with a version.
template <typename Record, typename Member>
Reading reading_from(const NvmlApi::Query<Record>& query, nvmlDevice_t handle, Member member) {
  Record record;
  const int result = query(handle, &record);
  if (result == NVML_ERROR_ARGUMENT_VERSION_MISMATCH) return {Reading::not_supported};
  return {result, static_cast<std::uint64_t>(std::invoke(member, record))};
}

void read_memory_health(const NvmlApi& nvml, nvmlDevice_t handle, Health& health) {
  const auto uncorrected = [&](nvmlEccCounterType_t counter) {
    return reading_of<unsigned long long>(nvml.ecc_errors, handle, NVML_MEMORY_ERROR_TYPE_UNCORRECTED,
                                          counter);
  };
  health.uncorrected_errors = uncorrected(NVML_VOLATILE_ECC);
  health.lifetime_uncorrected_errors = uncorrected(NVML_AGGREGATE_ECC);
  health.sram_threshold_exceeded = reading_from(nvml.sram_status, handle, &SramStatus::threshold_exceeded);
  health.unrepairable_memory = reading_from(nvml.unrepairable_memory, handle, &UnrepairableMemory::is_set);
  health.repair_pending = reading_from(nvml.repair_status, handle, [](const RepairStatus& status) {
    return status.channel_pending != 0 || status.tpc_pending != 0;
  });

  unsigned for_corrected = 0;
  unsigned for_uncorrected = 0;
  unsigned pending = 0;
  unsigned failed = 0;
  const int result = nvml.remapped_rows(handle, &for_corrected, &for_uncorrected, &pending, &failed);
  health.remapped_rows = {result, for_uncorrected};
  health.remap_pending = {result, pending};
  health.remap_failed = {result, failed};
  health.retired_pages = {Reading::not_supported};
  if (!is_unsupported(result)) return;

  // Before Ampere, pages were retired instead.
  health.remap_pending = reading_of<nvmlEnableState_t>(nvml.retirement_pending, handle);
  health.retired_pages = read_field(nvml, handle, NVML_FI_DEV_RETIRED_SBE);
  if (const auto more = read_field(nvml, handle, NVML_FI_DEV_RETIRED_DBE); more.is_known())
    health.retired_pages.value += more.value;
}

void read_fabric_health(const NvmlApi& nvml, nvmlDevice_t handle, Health& health) {
  const auto mask = reading_from(nvml.fabric_health, handle, &FabricHealth::mask);
  const auto answer_to = [&](unsigned question) -> Reading {
    if (!mask.is_known()) return mask;
    const auto answer = FabricHealth{.mask = static_cast<unsigned>(mask.value)}.answer(question);
    return answer == 0 ? Reading{Reading::not_supported} : Reading::of(answer == FabricHealth::yes ? 1 : 0);
  };
  health.fabric_degraded = answer_to(FabricHealth::degraded_bandwidth);
  health.fabric_route_unhealthy = answer_to(FabricHealth::route_unhealthy);
  const auto after_timeout = answer_to(FabricHealth::timeout_recovery);
  health.fabric_recovering = after_timeout.is_set() ? after_timeout : answer_to(FabricHealth::route_recovery);
}

void read_settings(const NvmlApi& nvml, nvmlDevice_t handle, Health& health) {
  health.power_limit_milliwatts = reading_of<unsigned>(nvml.power_limit, handle);
  health.default_power_limit_milliwatts = reading_of<unsigned>(nvml.default_power_limit, handle);
  health.persistence_mode = reading_of<nvmlEnableState_t>(nvml.persistence_mode, handle);
  nvmlEnableState_t current{};
  nvmlEnableState_t after_reboot{};
  health.ecc_mode.result = nvml.ecc_mode(handle, &current, &after_reboot);
  health.ecc_mode.value = current;
  health.has_c2c = reading_of<unsigned>(nvml.c2c_mode, handle);
  const auto mode = reading_of<nvmlGpuVirtualizationMode_t>(nvml.virtualization_mode, handle);
  const bool is_guest = mode.value == NVML_GPU_VIRTUALIZATION_MODE_PASSTHROUGH ||
                        mode.value == NVML_GPU_VIRTUALIZATION_MODE_VGPU;
  health.is_virtual = {mode.result, is_guest ? 1U : 0U};
}

void read_state_under_load(const NvmlApi& nvml, nvmlDevice_t handle, Health& health) {
  health.pcie_width = reading_of<unsigned>(nvml.pcie_width, handle);
  health.max_pcie_width = reading_of<unsigned>(nvml.max_pcie_width, handle);
  health.pcie_generation = reading_of<unsigned>(nvml.pcie_generation, handle);
  health.max_pcie_generation = reading_of<unsigned>(nvml.max_pcie_generation, handle);
  health.clock_reasons = reading_of<unsigned long long>(nvml.clock_reasons, handle);
  health.celsius = reading_of<unsigned>(nvml.temperature, handle, NVML_TEMPERATURE_GPU);
  health.memory_celsius = read_field(nvml, handle, NVML_FI_DEV_MEMORY_TEMP);
}

}  // namespace

Reading read_field(const NvmlApi& nvml, nvmlDevice_t handle, unsigned field, unsigned scope) {
  nvmlFieldValue_t value{.fieldId = field, .scopeId = scope};
  if (const int result = nvml.field_values(handle, 1, &value); result != NVML_SUCCESS) return {result};
  // This is how a driver refuses a field that is newer than itself.
  if (value.nvmlReturn == NVML_ERROR_INVALID_ARGUMENT) return {NVML_ERROR_NOT_SUPPORTED};
  if (value.nvmlReturn == NVML_SUCCESS && value.valueType == NVML_VALUE_TYPE_DOUBLE)
    return {NVML_ERROR_NOT_SUPPORTED};
  const bool is_wide = value.valueType == NVML_VALUE_TYPE_UNSIGNED_LONG ||
                       value.valueType == NVML_VALUE_TYPE_UNSIGNED_LONG_LONG ||
                       value.valueType == NVML_VALUE_TYPE_SIGNED_LONG_LONG;
  return {value.nvmlReturn, is_wide ? value.value.ullVal : value.value.uiVal};
}

Health read_health(const NvmlApi& nvml, nvmlDevice_t handle) {
  Health health;
  read_memory_health(nvml, handle, health);
  read_fabric_health(nvml, handle, health);
  read_settings(nvml, handle, health);
  read_state_under_load(nvml, handle, health);
  health.recovery_action = read_field(nvml, handle, recovery_action_field);
  health.pcie_replays = reading_of<unsigned>(nvml.pcie_replays, handle);
  const int inforom = nvml.validate_inforom(handle);
  health.inforom_corrupt = inforom == NVML_ERROR_CORRUPTED_INFOROM ? Reading::of(1) : Reading{inforom};
  return health;
}

void read_link_errors(const NvmlApi& nvml, nvmlDevice_t handle, NvLink& link) {
  const auto field = [&](unsigned id) {
    return read_field(nvml, handle, id, static_cast<unsigned>(link.index));
  };
  const auto either = [&](unsigned id, unsigned from_blackwell) {
    const auto reading = field(id);
    return is_unsupported(reading.result) ? field(from_blackwell) : reading;
  };
  link.bad_packets = either(NVML_FI_DEV_NVLINK_ERROR_DL_CRC, blackwell_bad_packets_field);
  link.recoveries = either(NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY, blackwell_recoveries_field);
  link.replays = field(NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY);
}

HealthProbe::HealthProbe(const Gpu& gpu) {
  nvml_.init();
  if (const int result = nvml_.handle_by_uuid(gpu.uuid.c_str(), &handle_); result != NVML_SUCCESS)
    throw std::runtime_error{fmt::format("looking for {} gave {}", gpu.label, describe_nvml_result(result))};
}

LoadSample HealthProbe::sample() const {
  LoadSample sample{.megahertz = reading_of<unsigned>(nvml_.clock, handle_, NVML_CLOCK_SM),
                    .milliwatts = reading_of<unsigned>(nvml_.power, handle_)};
  read_state_under_load(nvml_, handle_, sample.health);
  return sample;
}

}  // namespace gpuvet
