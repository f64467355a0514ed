// Reads the PCI tree around the GPUs and adapters, and the host's settings.
#pragma once

#include "harness/model/host_paths.hpp"
#include "harness/model/snapshot.hpp"

namespace gpuvet {

HostView read_host_view(const HostPaths& paths, const KernelView& kernel);

/// The PCI function that a folder of sysfs is, or lies in; empty if there is none.
fs::path pci_function_holding(const fs::path& folder);

/// Takes the switches from the text of a file for NCCL_TOPO_FILE.
void declare_switches(const std::string& topology, std::vector<PciDevice>& devices);

}  // namespace gpuvet
