#include "harness/judge/floors.hpp"

#include <map>

#include "harness/model/figures.hpp"
#include "harness/model/ownership.hpp"
#include "harness/model/pcie.hpp"

namespace gpuvet {
namespace {

/// The lowest of DCGM's reference figures for a data centre GPU is 44% of its peak.
constexpr double least_share_of_memory_peak = 0.4;
/// A small card at its power cap runs at under half of its highest clock.
constexpr double least_share_of_tensor_peak = 0.35;
/// Memory on the far socket can halve a copy's speed.
constexpr double least_share_of_pcie_peak = 0.33;

/// FP16 operations with FP32 sums for each SM and clock, on the slowest model of each architecture: the
/// GeForce cards and the H20. Turing is left out, since some of its models have no tensor cores.
const std::map<int, double> tensor_operations_per_clock{{70, 1024}, {80, 2048},  {86, 512},   {89, 512},
                                                        {90, 1024}, {100, 1024}, {103, 1024}, {120, 512}};

}  // namespace

Measurement with_floor(Measurement speed, double peak, double least_share_of_peak) {
  if (peak <= 0) return speed;
  speed.expected = peak;
  speed.min = least_share_of_peak * peak;
  speed.judged_by = judged_by_hardware;
  return speed;
}

Measurement with_memory_floor(Measurement copy, const Specification& gpu) {
  // Two transfers for each clock.
  const double peak = 2 * (gpu.memory_kilohertz * 1e3) * (gpu.memory_bus_bits / 8.0) / 1e9;
  return with_floor(std::move(copy), peak, least_share_of_memory_peak);
}

Measurement with_tensor_floor(Measurement rate, const Specification& gpu) {
  const auto known = tensor_operations_per_clock.find(gpu.compute_capability);
  if (known == tensor_operations_per_clock.end()) return rate;
  const double peak = gpu.multiprocessors * known->second * (gpu.sm_kilohertz * 1e3) / 1e12;
  return with_floor(std::move(rate), peak, least_share_of_tensor_peak);
}

Measurement with_pcie_floor(Measurement copy, const Gpu& gpu, const Snapshot& node) {
  const auto* device = nvml_device_of(gpu, node);
  if (device == nullptr) return copy;
  const auto& health = device->health;
  if (health.has_c2c.is_set() || !health.max_pcie_generation.is_known() || !health.max_pcie_width.is_known())
    return copy;
  double peak = pcie_gbs(pcie_transfers(health.max_pcie_generation.value),
                         static_cast<double>(lanes_of(gpu, health, node)));
  // An emulated port gives a speed that it does not have. The copy has then outrun it.
  const auto* card = find_by(node.kernel.gpus, gpu.pci, &PciGpu::pci);
  if (card != nullptr && card->slowest_port_gbs >= copy.value) peak = std::min(peak, card->slowest_port_gbs);
  return with_floor(std::move(copy), peak, least_share_of_pcie_peak);
}

}  // namespace gpuvet
