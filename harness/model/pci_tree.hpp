// Where devices lie in a snapshot's PCI tree.
#pragma once

#include <string>
#include <vector>

#include "harness/model/snapshot.hpp"

namespace gpuvet {

/// Null if the snapshot does not have it.
const PciDevice* pci_device_at(const std::string& pci, const Snapshot& node);

/// 0 for devices on different NUMA nodes, 1 on the same, and more for each bridge that they share.
int closeness_of(const std::string& one, const std::string& other, const Snapshot& node);

/// Whether data can go from one to the other without passing a CPU. Only then does NCCL use GPUDirect.
inline bool share_a_switch(const std::string& one, const std::string& other, const Snapshot& node) {
  return closeness_of(one, other, node) > 1;
}

/// One link. The ports within a switch are joined by none.
struct PcieHop {
  const PciDevice* upper = nullptr;
  const PciDevice* lower = nullptr;

  /// The most that both ends allow.
  [[nodiscard]] int full_lanes() const { return std::min(upper->max_lanes, lower->max_lanes); }
  [[nodiscard]] double full_transfers() const { return std::min(upper->max_transfers, lower->max_transfers); }
};

/// The device's own link first.
std::vector<PcieHop> hops_above(const std::string& pci, const Snapshot& node);

/// "Gen4 x16".
std::string describe_pcie_link(double transfers, int lanes);

/// The addresses of all GPUs that could compute, whether or not they are ours.
std::vector<std::string> gpu_addresses(const Snapshot& node);

bool is_virtual_machine(const Snapshot& node);

}  // namespace gpuvet
