#include "harness/judge/host.hpp"

#include <fmt/ranges.h>

#include <set>

#include "harness/base/text.hpp"
#include "harness/judge/ports.hpp"
#include "harness/model/adapter_roles.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/figures.hpp"
#include "harness/model/ownership.hpp"
#include "harness/model/pci_tree.hpp"
#include "harness/model/topology.hpp"

namespace gpuvet {
namespace {

/// The largest of the distributions' defaults with which NCCL is known to fail.
constexpr std::uint64_t failing_memlock_bytes = std::uint64_t{64} << 20U;
constexpr std::uint64_t ample_memlock_bytes = std::uint64_t{4} << 30U;

// Bits of the ACS control word.
constexpr std::uint64_t acs_redirects = 0x4U | 0x8U;
constexpr std::uint64_t acs_lets_translated_requests_pass = 0x40;

std::vector<std::string> addresses_of(const std::vector<Gpu>& gpus, const Snapshot& node) {
  auto addresses = mapped(gpus, &Gpu::pci);
  append(addresses, mapped(adapters_serving(gpus, node), &Adapter::pci));
  return distinct(addresses);
}

std::string name_at(const std::string& pci, const Snapshot& node) {
  if (has(node.kernel.gpus, pci, &PciGpu::pci)) return gpu_at(pci, node).label;
  const auto* adapter = find_by(node.network.adapters, pci, &Adapter::pci);
  return adapter == nullptr ? pci : adapter->name;
}

/// "mlx5_3", or "the bridge 0000:41:00.0, above gpu2 and mlx5_3,".
std::string describe_pci_device(const std::string& pci, const Snapshot& node) {
  if (name_at(pci, node) != pci) return name_at(pci, node);
  std::vector<std::string> below;
  for (const auto& device : node.host.devices) {
    if (has(device.bridges, pci) && name_at(device.pci, node) != device.pci)
      below.push_back(name_at(device.pci, node));
  }
  return fmt::format("the bridge {} (above {})", pci, fmt::join(below, ", "));
}

Finding on_pci_device(Finding found, const std::string& pci, const Snapshot& node) {
  if (has(node.kernel.gpus, pci, &PciGpu::pci)) return found.on(gpu_at(pci, node));
  const auto* adapter = find_by(node.network.adapters, pci, &Adapter::pci);
  return adapter == nullptr ? found.on_part({"bridge", pci, pci, pci}) : on_adapter(found, *adapter);
}

/// Each once, and only those whose state is known.
std::vector<PcieHop> steady_hops(const std::vector<std::string>& addresses, const Snapshot& node) {
  std::vector<PcieHop> hops;
  for (const auto& address : addresses) {
    for (const auto& hop : hops_above(address, node)) {
      const bool is_known = hop.lower->link_gbs() > 0 && hop.full_lanes() > 0 && hop.full_transfers() > 0;
      if (is_known && !has(node.kernel.gpus, hop.lower->pci, &PciGpu::pci) &&
          !has(hops, hop.upper, &PcieHop::upper))
        hops.push_back(hop);
    }
  }
  return hops;
}

std::string describe_hop(const PcieHop& hop, const Snapshot& node) {
  return fmt::format("the PCIe link of {} is {}", describe_pci_device(hop.lower->pci, node),
                     describe_pcie_link(hop.lower->transfers, hop.lower->lanes));
}

void judge_degraded_hop(const PcieHop& hop, const Snapshot& node, Judgement& verdict) {
  auto everything = gpu_addresses(node);
  append(everything, mapped(job_adapters(node), &Adapter::pci));
  const auto siblings = filtered(steady_hops(everything, node), [&](const PcieHop& other) {
    return other.upper != hop.upper && other.lower->id == hop.lower->id &&
           other.full_lanes() == hop.full_lanes() && other.full_transfers() == hop.full_transfers();
  });
  const bool is_worse_than_a_sibling = std::ranges::any_of(
      siblings, [&](const PcieHop& other) { return other.lower->link_gbs() > hop.lower->link_gbs(); });
  const auto* adapter = find_by(node.network.adapters, hop.lower->pci, &Adapter::pci);
  const bool is_enough =
      adapter != nullptr && pcie_payload_share * hop.lower->link_gbs() >= adapter->gbps / 8;

  auto slow =
      on_pci_device(finding(codes::hardware_pcie, "{}, where both ends can do {}", describe_hop(hop, node),
                            describe_pcie_link(hop.full_transfers(), hop.full_lanes())),
                    hop.lower->pci, node);
  // A guest's bridges are emulated, and say anything.
  if (!is_worse_than_a_sibling && is_virtual_machine(node)) return;
  if (!is_worse_than_a_sibling && (!siblings.empty() || is_enough)) {
    verdict.warn(slow.advising(
        Action::fix_config,
        "The board may be built that way. Compare `lspci -vv` with another node of this type."));
  } else {
    adapter == nullptr ? verdict.fail(slow) : fail_if_built_for_rdma(verdict, slow, node);
  }
}

/// Two devices under one switch that send data straight to each other.
struct DirectPath {
  std::string one;
  std::string other;
  bool is_gpudirect_rdma = false;
};

std::vector<DirectPath> direct_paths(const std::vector<Gpu>& gpus, const Snapshot& node) {
  std::vector<DirectPath> paths;
  const auto adapters =
      is_built_for_rdma(node) ? active_adapters_serving(gpus, node) : std::vector<Adapter>{};
  for (const auto& gpu : gpus) {
    for (const auto& adapter : adapters) {
      const auto* cuda = find_by(node.cuda.devices, gpu.pci, &CudaDevice::pci);
      if (share_a_switch(gpu.pci, adapter.pci, node) && (cuda == nullptr || cuda->can_gpudirect))
        paths.push_back({gpu.pci, adapter.pci, true});
    }
    for (const auto& peer : gpus) {
      if (gpu.pci < peer.pci && share_a_switch(gpu.pci, peer.pci, node) && !has_mig(gpus) &&
          connection_between(gpu, peer, node) == Connection::pcie)
        paths.push_back({gpu.pci, peer.pci});
    }
  }
  std::ranges::stable_partition(paths, &DirectPath::is_gpudirect_rdma);
  return paths;
}

/// Why ACS and the IOMMU are not to be judged here, if that is so.
std::optional<std::string> why_isolation_is_no_fault(const std::vector<DirectPath>& paths,
                                                     const Snapshot& node) {
  const auto is_data_direct = [](const PciDevice& device) {
    return device.class_code == "0801" && device.id.starts_with("15b3:");
  };
  if (paths.empty()) return "no GPU here sends data to another device through a PCIe switch";
  if (is_virtual_machine(node)) return "a virtual machine needs ACS and the IOMMU";
  if (!node.host.is_x86 || std::ranges::any_of(node.host.devices, is_data_direct))
    return "Grace and Data Direct need ACS and the IOMMU";
  return std::nullopt;
}

/// Between GPUs, the checks of the pairs measure what the setting does. So there it is only a warning.
void blame_setting(const DirectPath& path, const Finding& found, Judgement& verdict) {
  path.is_gpudirect_rdma ? verdict.fail(found) : verdict.warn(found);
}

/// The switches' downstream ports at which a request enters on its way between the two.
std::vector<const PciDevice*> ports_on_the_way(const DirectPath& path, const Snapshot& node) {
  const auto& first = pci_device_at(path.one, node)->bridges;
  const auto& second = pci_device_at(path.other, node)->bridges;
  const auto parting = std::ranges::mismatch(first, second);
  std::vector<std::string> addresses{parting.in1, first.end()};
  addresses.insert(addresses.end(), parting.in2, second.end());
  return filtered(mapped(addresses, [&](const std::string& pci) { return pci_device_at(pci, node); }),
                  [](const PciDevice* port) { return port != nullptr; });
}

std::vector<const NvmlDevice*> in_nvlink_domain(const std::vector<Gpu>& gpus, const Snapshot& node) {
  return filtered(mapped(gpus, [&](const Gpu& gpu) { return nvml_device_of(gpu, node); }),
                  [](const NvmlDevice* device) {
                    return device != nullptr && device->fabric &&
                           device->fabric->state == Fabric::completed && !device->mig_enabled;
                  });
}

bool has_multi_node_nvlink(const std::vector<const NvmlDevice*>& devices) {
  return std::ranges::any_of(devices,
                             [](const NvmlDevice* device) { return !device->fabric->cluster.empty(); });
}

const std::string no_multi_node_nvlink = "NVLink does not reach other nodes here";

}  // namespace

Judgement judge_pcie_hops(const std::vector<Gpu>& gpus, const Snapshot& node) {
  Judgement verdict;
  const auto hops = steady_hops(addresses_of(gpus, node), node);
  if (hops.empty()) return verdict.skip("the kernel shows no PCIe link of a switch or an adapter");
  for (const auto& hop : hops) {
    if (hop.lower->lanes < hop.full_lanes() || hop.lower->transfers < hop.full_transfers())
      judge_degraded_hop(hop, node, verdict);
  }
  return verdict.note(counted(hops.size(), "link") + " of switches and adapters judged");
}

Judgement judge_pcie_changes(const std::vector<Gpu>& gpus, const Snapshot& before, const Snapshot& after,
                             std::string_view when) {
  Judgement verdict;
  const auto ends = addresses_of(gpus, before);
  for (const auto& hop : steady_hops(ends, before)) {
    const auto* now = pci_device_at(hop.lower->pci, after);
    if (now == nullptr || now->link_gbs() == 0 || now->link_gbs() >= hop.lower->link_gbs()) continue;
    verdict.fail(on_pci_device(
        finding(codes::hardware_pcie, "{}; it fell from {} {}", describe_hop({hop.upper, now}, before),
                describe_pcie_link(hop.lower->transfers, hop.lower->lanes), when),
        now->pci, before));
  }

  std::set<std::string> on_the_way{ends.begin(), ends.end()};
  for (const auto& device : before.host.devices) {
    if (has(ends, device.pci)) on_the_way.insert(device.bridges.begin(), device.bridges.end());
  }
  std::size_t compared = 0;
  for (const auto& pci : on_the_way) {
    const auto* earlier = pci_device_at(pci, before);
    const auto* later = pci_device_at(pci, after);
    if (earlier == nullptr || later == nullptr || !earlier->uncorrected_errors.is_known()) continue;
    ++compared;
    const auto new_errors = [&](Reading PciDevice::* counter, const char* kind) -> std::optional<Finding> {
      const auto first = earlier->*counter;
      if (!first.is_known() || !(later->*counter).is_above(first.value)) return std::nullopt;
      return on_pci_device(
          finding(codes::hardware_pcie, "{} reported {} through AER {}", describe_pci_device(pci, before),
                  counted((later->*counter).value - first.value, kind), when),
          pci, before);
    };
    if (const auto found = new_errors(&PciDevice::uncorrected_errors, "uncorrectable PCIe error")) {
      verdict.fail(*found);
    } else if (auto minor = new_errors(&PciDevice::corrected_errors, "corrected PCIe error")) {
      verdict.warn(minor->advising(Action::fix_config,
                                   "Watch whether `dmesg` keeps showing AER errors for this address."));
    }
  }
  if (compared == 0) return verdict.skip("the kernel counts no AER errors here");
  return verdict.note(fmt::format("no new uncorrectable error on {}", counted(compared, "PCIe device")));
}

Judgement judge_acs(const std::vector<Gpu>& gpus, const Snapshot& node) {
  Judgement verdict;
  const auto paths = direct_paths(gpus, node);
  if (const auto reason = why_isolation_is_no_fault(paths, node)) return verdict.skip(*reason);
  std::set<std::string> redirecting;
  const DirectPath* first = nullptr;
  bool is_known = false;
  for (const auto& path : paths) {
    for (const auto* port : ports_on_the_way(path, node)) {
      const auto& control = port->acs_control;
      is_known = is_known || control.is_known();
      if (!control.is_known() || (control.value & acs_redirects) == 0 ||
          (control.value & acs_lets_translated_requests_pass) != 0)
        continue;
      redirecting.insert(port->pci);
      if (first == nullptr) first = &path;
    }
  }
  if (!is_known) return verdict.skip("ACS is unknown, since only root can read it");
  if (first == nullptr) return verdict.note("no switch port redirects data to the CPU");
  blame_setting(*first,
                finding(codes::host_acs, "ACS sends data between {} and {} through the CPU; it is on at {}",
                        name_at(first->one, node), name_at(first->other, node), fmt::join(redirecting, ", ")),
                verdict);
  return verdict;
}

Judgement judge_iommu(const std::vector<Gpu>& gpus, const Snapshot& node) {
  Judgement verdict;
  const auto paths = direct_paths(gpus, node);
  if (const auto reason = why_isolation_is_no_fault(paths, node)) return verdict.skip(*reason);
  for (const auto& path : paths) {
    for (const auto& pci : {path.one, path.other}) {
      const auto& type = pci_device_at(pci, node)->iommu;
      if (!type.starts_with("DMA")) continue;
      blame_setting(
          path,
          finding(codes::host_iommu,
                  "the IOMMU translates addresses between {} and {}; the group of {} has the type {}",
                  name_at(path.one, node), name_at(path.other, node), name_at(pci, node), type),
          verdict);
      return verdict;
    }
  }
  return verdict.note("the IOMMU is off, or passes addresses through");
}

Finding memlock_finding(const Snapshot& node) {
  const auto& limit = *node.host.memlock;
  auto found = finding(codes::host_memlock, "only {} of memory can be locked", describe_size(*limit.soft));
  if (node.environment.slurm_job.empty()) return found;
  // Slurm copies only the soft limit.
  if (limit.hard != limit.soft) {
    found.message +=
        "; the hard limit is higher, so Slurm has copied this one from the shell that submitted the job";
    return found.advising(
        Action::fix_config,
        "Add PropagateResourceLimitsExcept=MEMLOCK to slurm.conf. Until then, run `ulimit -l "
        "unlimited` in the job, and start steps with `srun --propagate=NONE`.");
  }
  found.message += "; the hard limit is the same, and a job gets that from slurmd";
  return found.advising(Action::fix_config,
                        "Set LimitMEMLOCK=infinity in slurmd's systemd unit and restart slurmd. Add "
                        "PropagateResourceLimitsExcept=MEMLOCK to slurm.conf.");
}

Judgement judge_memlock(const std::vector<Gpu>& gpus, const Snapshot& node) {
  Judgement verdict;
  const auto& limit = node.host.memlock;
  if (active_adapters_serving(gpus, node).empty())
    return verdict.skip("no RDMA adapter is active, so no job needs locked memory");
  if (!limit) return verdict.cannot_tell("the limit on locked memory cannot be read");
  if (!limit->soft) return verdict.note("unlimited");
  verdict.measure({.name = "memlock", .value = static_cast<double>(*limit->soft), .unit = "B"});
  if (*limit->soft >= ample_memlock_bytes) return verdict.note(describe_size(*limit->soft));
  auto low = memlock_finding(node);
  if (limit->is_exempt) {
    low.message += ". Root is not held to the limit, but users' jobs are";
    return verdict.warn(low).skip("root is exempt from the limit; run this in a user's job");
  }
  return *limit->soft > failing_memlock_bytes ? verdict.warn(low)
                                              : fail_if_built_for_rdma(verdict, low, node);
}

Judgement judge_clique(const std::vector<Gpu>& gpus, const Snapshot& node) {
  Judgement verdict;
  const auto devices = in_nvlink_domain(gpus, node);
  if (!has_multi_node_nvlink(devices)) return verdict.skip(no_multi_node_nvlink);
  const auto cliques = mapped(devices, [](const NvmlDevice* device) {
    const auto& fabric = *device->fabric;
    return fabric.cluster.empty() ? "no clique"
                                  : fmt::format("clique {} of cluster {}", fabric.clique, fabric.cluster);
  });
  const auto usual =
      std::ranges::max(cliques, {}, [&](const auto& one) { return std::ranges::count(cliques, one); });
  for (std::size_t index = 0; index < devices.size(); ++index) {
    if (cliques[index] == usual) continue;
    const auto gpu = gpu_at(devices[index]->pci, node);
    verdict.fail(finding(codes::host_clique, "{} is in {}, and other GPUs of this node are in {}", gpu.label,
                         cliques[index], usual)
                     .on(gpu));
  }
  return verdict.note(usual);
}

Judgement judge_imex_channel(const std::vector<Gpu>& gpus, const Snapshot& node, bool spans_nodes) {
  Judgement verdict;
  if (!has_multi_node_nvlink(in_nvlink_domain(gpus, node))) return verdict.skip(no_multi_node_nvlink);
  if (!node.host.has_imex_channel) return verdict.skip("this source does not show the IMEX channels");
  if (*node.host.has_imex_channel) return verdict.note("a channel can be opened");
  const auto missing =
      finding(codes::host_imex, "no file under /dev/nvidia-caps-imex-channels can be opened");
  // A job on one node needs none, and Slurm's plugin makes one only for a job.
  return spans_nodes ? verdict.fail(missing)
                     : verdict.warn(missing).skip("only a job over several nodes needs a channel");
}

}  // namespace gpuvet
