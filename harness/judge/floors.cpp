#include "harness/judge/floors.hpp"

#include <array>

#include "harness/base/pattern.hpp"
#include "harness/model/figures.hpp"
#include "harness/model/ownership.hpp"
#include "harness/model/pcie.hpp"
#include "harness/model/thresholds.hpp"

namespace gpuvet {
namespace {

/// The tensor cores of some models of one architecture.
struct TensorCores {
  int compute_capability;
  /// A pattern for the GPU's name. An empty one stands for the architecture's slowest model.
  const char* models;
  /// FP16 operations with FP32 sums, for each SM and clock.
  double operations_per_clock;
  /// At its power cap a card runs far below its highest clock, and the more so the lower the cap is.
  double least_share_of_peak;
};

/// The first entry that fits counts. The rates are those of NVIDIA's data sheets, except on Blackwell for the
/// data centre: there our kernel's instruction has a quarter of the sheet's rate. On Hopper it has about 62%.
/// Turing has no entry for all models, since some have no tensor cores.
constexpr auto tensor_cores_by_model = std::to_array<TensorCores>({
    {70, "V100-SXM", 1024, 0.5},
    {70, "", 1024, 0.35},
    {75, R"(\bT4G?\b)", 1024, 0.25},
    {75, "Quadro RTX|TITAN RTX", 1024, 0.35},
    {75, "GeForce RTX", 512, 0.35},
    {80, "A[18]00-SXM", 2048, 0.5},
    {80, "", 2048, 0.35},
    {86, R"(NVIDIA (A10|A40|RTX A[456]000)$)", 1024, 0.35},
    {86, "", 512, 0.35},
    {89, R"(\bL4\b)", 1024, 0.25},
    {89, R"(\bL40S\b|RTX 6000 Ada)", 1024, 0.35},
    {89, "", 512, 0.35},
    {90, R"(\b(H100|H800|G?H200)\b)", 4096, 0.35},
    {90, "", 1024, 0.35},
    {100, R"(\bG?B200\b)", 2048, 0.5},
    {100, "", 1024, 0.35},
    {103, R"(\bG?B300\b)", 2048, 0.5},
    {103, "", 1024, 0.35},
    {120, "RTX PRO 6000", 1024, 0.35},
    {120, "", 512, 0.35},
});

/// 0 if it is not known.
double peak_of_pcie_path(const Gpu& gpu, const Snapshot& node, double measured) {
  const auto* device = nvml_device_of(gpu, node);
  if (device == nullptr) return 0;
  const auto& health = device->health;
  if (health.has_c2c.is_set() || !health.max_pcie_generation.is_known() || !health.max_pcie_width.is_known())
    return 0;
  const double peak = pcie_gbs(pcie_transfers(health.max_pcie_generation.value),
                               static_cast<double>(lanes_of(gpu, health, node)));
  // An emulated port gives a speed that it does not have. The data has then outrun it.
  const auto* card = find_by(node.kernel.gpus, gpu.pci, &PciGpu::pci);
  return card != nullptr && card->slowest_port_gbs >= measured ? std::min(peak, card->slowest_port_gbs)
                                                               : peak;
}

/// In one direction. 0 for other models, such as GB10, whose memory is slower than its link.
double peak_of_c2c_link(const std::string& model) {
  if (Pattern{R"(\bGH200\b)"}.in(model)) return 450;
  // Two GPUs share the links of one Grace.
  return Pattern{R"(\bGB[23]00\b)"}.in(model) ? 225 : 0;
}

}  // namespace

Measurement with_floor(Measurement speed, double peak, double least_share_of_peak) {
  if (peak <= 0) return speed;
  speed.expected = peak;
  speed.min = least_share_of_peak * peak;
  speed.judged_by = judged_by_hardware;
  return speed;
}

Measurement with_memory_floor(Measurement copy, const Specification& gpu) {
  if (is_vgpu_model(gpu.model)) return copy;
  // Two transfers for each clock.
  const double peak = 2 * (gpu.memory_kilohertz * 1e3) * (gpu.memory_bus_bits / 8.0) / 1e9;
  return with_floor(std::move(copy), peak, least_share_of_memory_peak);
}

Measurement with_tensor_floor(Measurement rate, const Specification& gpu) {
  if (is_vgpu_model(gpu.model)) return rate;
  for (const auto& cores : tensor_cores_by_model) {
    if (cores.compute_capability != gpu.compute_capability || !Pattern{cores.models}.in(gpu.model)) continue;
    const double peak = gpu.multiprocessors * cores.operations_per_clock * (gpu.sm_kilohertz * 1e3) / 1e12;
    return with_floor(std::move(rate), peak, cores.least_share_of_peak);
  }
  return rate;
}

Measurement with_host_copy_floor(Measurement copy, const Gpu& gpu, const Snapshot& node) {
  const auto* device = nvml_device_of(gpu, node);
  if (device != nullptr && device->health.has_c2c.is_set() && !is_vgpu_model(gpu.name)) {
    const bool may_be_far = copy.conditions.topology.ends_with(on_any_numa_node);
    return with_floor(std::move(copy), peak_of_c2c_link(gpu.name),
                      may_be_far ? least_share_of_c2c_peak_from_any_node : least_share_of_c2c_peak);
  }
  const double peak = peak_of_pcie_path(gpu, node, copy.value);
  return with_floor(std::move(copy), peak, least_share_of_pcie_peak);
}

Measurement with_collective_floor(Measurement busbw, const std::vector<Gpu>& gpus, const Snapshot& node) {
  if (!is_over_pcie(busbw.conditions) || gpus.size() < 2) return busbw;
  const double peak = std::ranges::min(
      mapped(gpus, [&](const Gpu& gpu) { return peak_of_pcie_path(gpu, node, busbw.value); }));
  return with_floor(std::move(busbw), peak,
                    least_share_of_pcie_peak_for_all_ranks / static_cast<double>(gpus.size()));
}

bool is_poor_all_reduce_over_pcie(const Measurement& figure) {
  if (figure.name != "all_reduce_busbw" || figure.judged_by != judged_by_hardware) return false;
  const double usual_share =
      figure.conditions.ranks == 2 ? usual_share_of_pcie_for_two_ranks : usual_share_of_pcie_for_more_ranks;
  return figure.value < usual_share * figure.expected.value_or(0);
}

}  // namespace gpuvet
