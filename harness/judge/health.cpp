#include "harness/judge/health.hpp"

#include <fmt/ranges.h>

#include <map>

#include "harness/base/text.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/ownership.hpp"
#include "harness/model/thresholds.hpp"

namespace gpuvet {
namespace {

Finding worn_out(const FindingType& type, const Gpu& gpu, const std::string& predicate) {
  return finding(type, gpu.label + " " + predicate)
      .on(gpu)
      .advising(Action::repair, "Have the GPU replaced.");
}

Finding slowed_down(const Gpu& gpu, const std::vector<std::string>& reasons) {
  return finding(codes::hardware_throttled, "{} is slowed down by {}", gpu.label, fmt::join(reasons, " and "))
      .on(gpu);
}

bool is_cool(const Health& health) {
  return health.celsius.is_known() && health.celsius.value < hot_gpu_celsius &&
         !health.memory_celsius.is_above(hot_memory_celsius - 1);
}

/// Whether another GPU of the same model has more of something.
bool has_sibling_above(std::uint64_t own, Reading Health::* member, const Gpu& gpu, const Snapshot& node) {
  return std::ranges::any_of(node.nvml.devices, [&](const NvmlDevice& other) {
    return other.pci != gpu.pci && other.name == gpu.name && (other.health.*member).is_above(own);
  });
}

/// Such a board joins each GPU to the host in the same way. Cards may sit in slots that differ.
bool is_on_sxm_board(const NvmlDevice& device) {
  return device.has_switch_link() || (device.fabric && device.fabric->state != Fabric::not_supported) ||
         contains(device.name, "SXM") || contains(device.name, "HBM3");
}

/// NVML lowers a link's maximum to that of the slot, so a slot that is held back looks right by itself.
Judgement judge_slot(const Gpu& gpu, const Snapshot& node) {
  Judgement verdict;
  const auto* device = nvml_device_of(gpu, node);
  if (device == nullptr) return verdict;
  const auto& health = device->health;
  if (health.has_c2c.is_set() || !health.max_pcie_generation.is_set() || !health.max_pcie_width.is_set())
    return verdict;
  const auto generation = health.max_pcie_generation.value;
  const auto lanes = lanes_of(gpu, health, node);
  const auto limited = [&](const std::string& comparison) {
    return finding(codes::hardware_pcie, "the slot of {} allows only PCIe Gen{} x{}; {}", gpu.label,
                   generation, lanes, comparison)
        .on(gpu);
  };
  const std::string watch =
      "The machine may be built that way. Compare `nvidia-smi -q` with another of its type.";
  if (has_sibling_above(generation, &Health::max_pcie_generation, gpu, node) ||
      has_sibling_above(lanes, &Health::pcie_width, gpu, node)) {
    auto found = limited("other GPUs of this model have a faster one");
    if (!is_on_sxm_board(*device)) return verdict.warn(found.advising(Action::fix_config, watch));
    return verdict.fail(found.advising(
        Action::repair,
        "Drain the node. Check the slot's settings in the BIOS, then have the board serviced."));
  }
  // Healthy machines are often one generation behind their GPUs.
  if (const auto& best = health.gpu_max_pcie_generation; best.is_above(generation + 1))
    verdict.warn(
        limited(fmt::format("the GPU can do Gen{}", best.value)).advising(Action::fix_config, watch));
  return verdict;
}

Finding misconfigured_fabric(const Gpu& gpu, std::uint64_t number) {
  using namespace misconfiguration;
  static const std::map<std::uint64_t, std::string> meanings{
      {system_guid, "a wrong system GUID"}, {chassis_serial, "a wrong chassis serial number"},
      {no_partition, "no partition"},       {too_few_links, "too few NVLinks"},
      {firmware, "incompatible firmware"},  {location, "an invalid location"},
      {gpu_state, "an invalid GPU state"}};
  const auto meaning =
      meanings.contains(number) ? meanings.at(number) : fmt::format("incorrect configuration {}", number);
  const auto message = fmt::format("the NVLink fabric reports {} for {}", meaning, gpu.label);
  if (number == too_few_links || number == gpu_state) return finding(codes::hardware_nvlink, message).on(gpu);
  return finding(codes::driver_fabric_manager, message)
      .on(gpu)
      .advising(Action::fix_config,
                "Read Fabric Manager's log, and correct the fabric's configuration. Then reset the GPU.");
}

}  // namespace

Judgement judge_ecc(const Gpu& gpu, const Health& health) {
  Judgement verdict;
  if (verdict.can_use(health.sram_threshold_exceeded, "the SRAM errors", gpu) &&
      health.sram_threshold_exceeded.is_set())
    verdict.fail(
        worn_out(codes::hardware_ecc_uncorrectable, gpu, "has exceeded NVIDIA's threshold for SRAM errors"));

  const auto& errors = health.uncorrected_errors;
  if (!verdict.require(errors, "ECC errors", gpu)) return verdict;
  verdict.measure(
      {.name = "uncorrected_errors", .value = static_cast<double>(errors.value), .unit = "count", .max = 0});
  if (errors.value == 0) return verdict.note("no uncorrectable error since the driver was loaded");
  return verdict.fail(finding(codes::hardware_ecc_uncorrectable, "{} has had {} since the driver was loaded",
                              gpu.label, counted(errors.value, "uncorrectable error"))
                          .on(gpu));
}

Judgement judge_rows(const Gpu& gpu, const Health& health) {
  Judgement verdict;
  if (verdict.can_use(health.unrepairable_memory, "unrepairable memory", gpu) &&
      health.unrepairable_memory.is_set())
    verdict.fail(worn_out(codes::hardware_memory, gpu, "has bad memory that the driver cannot repair"));

  if (health.remap_failed.is_set()) {
    verdict.fail(worn_out(codes::hardware_row_remap, gpu, "has failed to remap a bad memory row"));
  } else if (health.remapped_rows.is_above(most_remapped_rows)) {
    verdict.fail(
        worn_out(codes::hardware_row_remap, gpu,
                 fmt::format("has remapped {} rows for uncorrectable errors", health.remapped_rows.value)));
  } else if (health.retired_pages.is_above(most_retired_pages)) {
    verdict.fail(worn_out(codes::hardware_row_remap, gpu,
                          fmt::format("has retired {} pages of memory", health.retired_pages.value)));
  } else if (health.remap_pending.is_set()) {
    verdict.fail(
        finding(codes::hardware_row_remap, gpu.label + " has bad memory that stays in use until it is reset")
            .on(gpu));
  }
  verdict.require(health.remap_pending, "whether memory awaits remapping", gpu);
  return verdict.note("nothing awaits remapping");
}

Judgement judge_recovery(const Gpu& gpu, const Health& health) {
  Judgement verdict;
  const auto& action = health.recovery_action;
  // The action is more exact than "reset required", since it may be a reboot.
  if (const auto result = static_cast<int>(health.fatal_result.value);
      is_fatal_result(result) && (result == Reading::gpu_is_lost || !action.is_set())) {
    const auto message = fmt::format("asking about {} gave {}", gpu.label, describe_nvml_result(result));
    return verdict.fail(fatal_result_finding(result, message).on(gpu));
  }
  if (action.is_set()) {
    const bool needs_reboot = action.value == recovery::reboot;
    const bool needs_reset = action.value == recovery::reset || action.value == recovery::drain_and_reset;
    auto request = fmt::format("recovery action {}", action.value);
    if (needs_reboot || needs_reset) request = needs_reboot ? "a reboot" : "a reset";
    auto needed =
        finding(codes::hardware_reset_required, "the driver asks for {} because of {}", request, gpu.label)
            .on(gpu);
    return verdict.fail(needs_reboot ? needed.advising(Action::reboot, "Drain and reboot the node.")
                                     : needed);
  }
  if (verdict.can_use(health.repair_pending, "pending repairs", gpu) && health.repair_pending.is_set()) {
    verdict.fail(finding(codes::hardware_reset_required,
                         gpu.label + " has a bad memory channel or TPC that stays in use until it is reset")
                     .on(gpu));
  }
  verdict.require(action, "whether the GPU needs a reset", gpu);
  return verdict.note("the driver asks for no recovery");
}

Judgement judge_inforom(const Gpu& gpu, const Health& health) {
  Judgement verdict;
  if (verdict.require(health.inforom_corrupt, "the InfoROM's state", gpu) && health.inforom_corrupt.is_set())
    verdict.fail(finding(codes::hardware_inforom, "the InfoROM of {} is corrupt", gpu.label).on(gpu));
  return verdict.note("the InfoROM's checksum is right");
}

Judgement judge_fabric_health(const Gpu& gpu, const Health& health) {
  Judgement verdict;
  const auto in_fabric = [&](const char* trouble) {
    return finding(codes::hardware_nvlink, "the NVLink fabric reports {} for {}", trouble, gpu.label).on(gpu);
  };
  if (health.fabric_misconfiguration.is_set()) {
    verdict.fail(misconfigured_fabric(gpu, health.fabric_misconfiguration.value));
  } else if (health.fabric_route_unhealthy.is_set()) {
    verdict.fail(in_fabric("an unhealthy route"));
  } else if (health.fabric_degraded.is_set()) {
    verdict.fail(in_fabric("degraded bandwidth"));
  } else if (health.fabric_unhealthy.is_set()) {
    verdict.fail(in_fabric("an unhealthy state"));
  } else if (health.fabric_recovering.is_set()) {
    verdict.add_problem(Problem::inconclusive(
        in_fabric("a recovery in progress")
            .advising(Action::fix_config,
                      "Run again in a few minutes. If it is still so, read Fabric Manager's log.")));
  }
  if (verdict.has_problem()) return verdict;
  // A B200 in a virtual machine gives only the summary.
  bool is_known = false;
  for (const auto& reading : {health.fabric_unhealthy, health.fabric_misconfiguration,
                              health.fabric_route_unhealthy, health.fabric_degraded}) {
    is_known = verdict.can_use(reading, "the fabric's health", gpu) || is_known;
    if (verdict.has_problem()) return verdict;
  }
  if (!is_known) return verdict.skip("the driver does not tell the fabric's health");
  return verdict.note("the fabric reports no trouble");
}

Judgement judge_power(const Gpu& gpu, const Health& health) {
  Judgement verdict;
  // The power supply pulls this brake, whether or not the GPU is busy.
  if (health.clock_reasons.is_known() && (health.clock_reasons.value & clock_reason::power_brake) != 0)
    verdict.fail(slowed_down(gpu, {"the power brake"}));
  if (!verdict.require(health.power_limit_milliwatts, "the power limit", gpu)) return verdict;

  const auto watts = health.power_limit_milliwatts.value / 1000;
  verdict.measure({.name = "power_limit", .value = static_cast<double>(watts), .unit = "W"});
  if (health.has_lowered_power_limit()) {
    verdict.warn(finding(codes::hardware_power_limit, "{} is limited to {} W; its default is {} W", gpu.label,
                         watts, health.default_power_limit_milliwatts.value / 1000)
                     .on(gpu));
  }
  return verdict.note(fmt::format("the power limit is {} W", watts));
}

Judgement judge_persistence(const std::vector<NvmlDevice>& devices) {
  const auto modes = filtered(
      mapped(devices, [](const NvmlDevice& one) { return one.health.persistence_mode; }), &Reading::is_known);
  if (modes.empty()) return Judgement{}.skip("the driver does not tell the persistence mode");
  const auto off = modes.size() - filtered(modes, &Reading::is_set).size();
  if (off == 0) return Judgement{}.note("persistence mode is on");
  const auto message = "persistence mode is off on " + counted(off, "GPU");
  return Judgement{}.note(message).warn(finding(codes::driver_persistence_off, message));
}

Judgement judge_clocks(const Gpu& gpu, const std::vector<Health>& samples) {
  Judgement verdict;
  for (const auto& sample : samples) {
    if (!verdict.require(sample.clock_reasons, "why clocks are lowered", gpu)) return verdict;
  }
  const auto in_most = [&](const auto& holds) {
    return 2 * std::ranges::count_if(samples, holds) > std::ssize(samples);
  };
  const auto lasts = [&](std::uint64_t reason) {
    return in_most([&](const Health& sample) { return (sample.clock_reasons.value & reason) != 0; });
  };

  // Idling, application clocks and the power cap are no faults.
  std::vector<std::string> reasons;
  // The driver also sets this bit on sound GPUs that are cool.
  const bool is_too_hot = lasts(clock_reason::software_thermal) && !in_most(is_cool);
  if (is_too_hot || lasts(clock_reason::hardware_thermal)) reasons.emplace_back("heat");
  if (lasts(clock_reason::power_brake)) reasons.emplace_back("the power brake");
  // This bit shows for a moment whenever the clocks change, so one sample proves nothing.
  if (reasons.empty() && samples.size() > 1 && lasts(clock_reason::hardware_slowdown))
    reasons.emplace_back("a hardware slowdown");

  if (!reasons.empty()) return verdict.fail(slowed_down(gpu, reasons));
  if (lasts(clock_reason::software_thermal) || lasts(clock_reason::hardware_slowdown)) {
    return verdict.note("a slowdown is reported, but nothing confirms it")
        .warn(finding(codes::hardware_throttled, gpu.label + " reports a slowdown, but it is not hot")
                  .on(gpu)
                  .advising(Action::fix_config,
                            "Watch its clocks and temperatures under load with `gpuvet run --level long`."));
  }
  return verdict.note("neither heat nor the power supply lowers the clocks");
}

// A badly seated card trains to fewer lanes and still computes correctly.
Judgement judge_pcie_link(const Gpu& gpu, const std::vector<Health>& samples, const Snapshot& node) {
  Judgement verdict;
  const auto* device = nvml_device_of(gpu, node);
  const auto settings = device == nullptr ? Health{} : device->health;
  if (settings.has_c2c.is_set()) return verdict.skip("data reaches this GPU over NVLink-C2C, not over PCIe");

  const auto best = std::ranges::max(samples, {}, [](const Health& one) {
    return std::pair{one.pcie_width.value, one.pcie_generation.value};
  });
  for (const auto& reading :
       {best.pcie_width, best.max_pcie_width, best.pcie_generation, best.max_pcie_generation}) {
    if (!verdict.require(reading, "the PCIe link's state", gpu)) return verdict;
  }
  const auto width = best.pcie_width.value;
  const auto generation = best.pcie_generation.value;
  const auto full_width = lanes_of(gpu, best, node);
  verdict.measure({.name = "pcie_width", .value = static_cast<double>(width), .unit = "lanes"});
  verdict.measure(
      {.name = "pcie_generation", .value = static_cast<double>(generation), .unit = "generation"});
  const auto state = fmt::format("PCIe Gen{} x{} under load", generation, width);
  verdict.note(state);
  if (width >= full_width && generation >= best.max_pcie_generation.value)
    return verdict.add(judge_slot(gpu, node));

  auto slow = finding(codes::hardware_pcie, "{}: {}, expected Gen{} x{}", gpu.label, state,
                      best.max_pcie_generation.value, full_width)
                  .on(gpu);
  // Cloud machines give some cards half of their lanes, and a guest cannot see the slot.
  if (!settings.is_virtual.is_set() || has_sibling_above(width, &Health::pcie_width, gpu, node) ||
      has_sibling_above(generation, &Health::pcie_generation, gpu, node))
    return verdict.fail(slow);
  if (auto slot = judge_slot(gpu, node); slot.has_problem()) return verdict.add(slot);
  return verdict.warn(
      slow.advising(Action::fix_config,
                    "This virtual machine may be built that way. Compare it with another of its type."));
}

Judgement judge_idle_pcie_link(const Gpu& gpu, const Snapshot& node) {
  auto verdict = judge_slot(gpu, node);
  const auto& health = nvml_device_of(gpu, node)->health;
  const auto width = health.pcie_width;
  if (!verdict.require(width, "the PCIe link's state", gpu) || width.value >= lanes_of(gpu, health, node) ||
      !has_sibling_above(width.value, &Health::pcie_width, gpu, node))
    return verdict;
  return verdict.warn(
      finding(codes::hardware_pcie, "{}: PCIe x{}, narrower than the other GPUs", gpu.label, width.value)
          .on(gpu)
          .advising(
              Action::fix_config,
              "An idle link may save power. Check it under load with `gpuvet run --only health.pcie`."));
}

}  // namespace gpuvet
