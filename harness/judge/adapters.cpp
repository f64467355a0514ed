// The part of ports.hpp that asks whether the adapters are there at all.
#include <fmt/ranges.h>

#include <array>
#include <bit>
#include <map>
#include <set>

#include "harness/base/text.hpp"
#include "harness/judge/ports.hpp"
#include "harness/model/adapter_roles.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/pci_tree.hpp"

namespace gpuvet {
namespace {

void judge_adapters_on_bus(const std::vector<Adapter>& adapters, const Snapshot& node, Judgement& verdict) {
  const auto is_like_the_others = [&](const PciDevice& device) {
    return std::ranges::any_of(adapters, [&](const Adapter& adapter) {
      const auto* own = pci_device_at(adapter.pci, node);
      return own != nullptr && !adapter.is_software && own->id == device.id &&
             own->class_code == device.class_code;
    });
  };
  const auto cards = mapped(node.network.adapters, card_of);
  for (const auto& device : node.host.devices) {
    // The two functions of a bond have one RDMA device.
    if (has(cards, card_of({.pci = device.pci})) || device.is_virtual_function || device.driver == "vfio-pci")
      continue;
    auto missing =
        finding(codes::network_adapter_missing, "the adapter at {} has no RDMA device; its driver is {}",
                device.pci, device.driver.empty() ? "not bound" : device.driver)
            .on_part({"device", device.pci, device.pci, device.pci});
    if (is_like_the_others(device) && (device.class_code == "0207" || !device.has_interface)) {
      fail_if_built_for_rdma(verdict, missing, node);
    } else if (device.class_code == "0207" &&
               !has(node.network.adapters, link_layers::infiniband, &Adapter::link_layer) &&
               !is_built_for_rdma(node)) {
      verdict.fail(
          missing.advising(Action::fix_config,
                           "Load the adapter's RDMA driver, as with `modprobe mlx5_ib`, and read `dmesg`. If "
                           "this node is not meant to use InfiniBand, waive this finding in the site file, "
                           "or use `gpuvet run --skip network`."));
    }
  }
}

/// If no adapter has its RDMA device, none is there to compare with. Only their place shows what they are
/// for.
void judge_adapters_beside_gpus(const std::vector<Adapter>& adapters, const Snapshot& node,
                                Judgement& verdict) {
  const auto is_near = [&](const Adapter& adapter) { return is_beside_a_gpu(adapter, node); };
  if (!verdict.result().findings.empty() || std::ranges::any_of(adapters, is_near)) return;
  const auto cards = mapped(node.network.adapters, card_of);
  const auto bare = filtered(node.host.devices, [&](const PciDevice& device) {
    // NVIDIA, Broadcom and AMD Pensando.
    const bool can_rdma = device.class_code.starts_with("02") &&
                          has(std::array{"15b3", "14e4", "1dd8"}, device.id.substr(0, 4));
    return can_rdma && device.driver != "vfio-pci" && !has(cards, card_of({.pci = device.pci})) &&
           is_near({.pci = device.pci});
  });
  if (bare.empty()) return;
  const auto addresses =
      distinct(mapped(bare, [](const PciDevice& device) { return card_of({.pci = device.pci}); }));
  auto missing = finding(codes::network_adapter_missing,
                         "no adapter beside a GPU has an RDMA device; the PCI bus has {}, at {}",
                         addresses.size(), fmt::join(addresses, ", "));
  missing.advising(
      Action::fix_config,
      "Load the adapters' RDMA driver, as with `modprobe mlx5_ib`, and read `dmesg`. If this node is "
      "not meant to use RDMA, waive this finding in the site file, or use `gpuvet run --skip network`.");
  // One card, or cards that have an interface, may only be meant for TCP.
  if (addresses.size() == 1 || has(bare, true, &PciDevice::has_interface)) {
    verdict.warn(missing);
  } else {
    verdict.fail(missing);
  }
}

/// An adapter that has left the PCI bus shows only in the count.
void judge_adapter_count(const std::vector<Adapter>& adapters, const Snapshot& node, Judgement& verdict) {
  const auto count = adapters.size();
  const auto gpus = gpu_addresses(node).size();
  if (verdict.has_problem() || count < 3 || std::has_single_bit(count)) return;
  if (gpus > count && gpus < 2 * count) {
    fail_if_built_for_rdma(verdict,
                           finding(codes::network_adapter_missing, "the node has {} but only {} for jobs: {}",
                                   counted(gpus, "GPU"), counted(count, "adapter"), adapter_labels(adapters)),
                           node);
  } else if (std::has_single_bit(count + 1) && gpus != count && count > 3) {
    verdict.warn(finding(codes::network_adapter_missing, "{} for jobs is an unusual number: {}",
                         counted(count, "adapter"), adapter_labels(adapters))
                     .advising(Action::fix_config, "Compare `ibstat` with another node of this type."));
  }
}

void judge_firmware(const std::vector<Adapter>& adapters, Judgement& verdict) {
  std::map<std::pair<std::string, std::string>, int> counts;
  for (const auto& adapter : adapters) ++counts[{adapter.model, adapter.firmware}];
  const auto known = filtered(adapters, [](const Adapter& adapter) { return !adapter.firmware.empty(); });
  std::map<std::string, std::string> usual_of_model;
  for (const auto& adapter : known) {
    auto& usual = usual_of_model.try_emplace(adapter.model, adapter.firmware).first->second;
    if (counts.at({adapter.model, adapter.firmware}) > counts.at({adapter.model, usual}))
      usual = adapter.firmware;
  }
  for (const auto& adapter : known) {
    const auto& usual = usual_of_model.at(adapter.model);
    if (adapter.firmware == usual) continue;
    verdict.warn(on_adapter(
        finding(codes::network_firmware_differs, "{} has firmware {}, and others of its model have {}",
                adapter.label(), adapter.firmware, usual),
        adapter));
  }
}

Judgement judge_withheld_adapters(const Snapshot& node, const Requirements& required, bool spans_nodes) {
  Judgement verdict;
  auto missing = finding(codes::container_rdma_missing,
                         "gpuvet runs in a container that can open none of the host's RDMA adapters");
  missing.advising(
      Action::fix_config,
      "Give the container /dev/infiniband and the host's network, and raise its limit on locked memory. "
      "In Kubernetes, request the resource of the RDMA device plugin.");
  if (required.adapters.value_or(0) > 0 || required.adapter_gbps) return verdict.fail(missing);
  if (!spans_nodes) return verdict.skip(why_no_adapter(node));
  auto host = node;
  host.network.is_withheld = false;
  if (has(host.host.devices, "0207", &PciDevice::class_code)) return verdict.fail(missing);
  return fail_if_built_for_rdma(verdict, missing, host).skip(why_no_adapter(node));
}

}  // namespace

std::string why_no_adapter(const Snapshot& node) {
  return node.network.is_withheld ? "this container was given no RDMA adapter"
                                  : "this node has no RDMA adapter that carries jobs";
}

Judgement judge_adapters(const Snapshot& node, const Requirements& required, bool spans_nodes) {
  if (node.network.is_withheld) return judge_withheld_adapters(node, required, spans_nodes);
  Judgement verdict;
  if (const auto problem = why_adapters_are_unknown(node.network)) return verdict.add_problem(*problem);
  const auto adapters = job_adapters(node);
  judge_adapters_on_bus(adapters, node, verdict);
  judge_adapters_beside_gpus(adapters, node, verdict);
  if (adapters.empty()) return verdict.skip(why_no_adapter(node));
  if (!required.adapters) judge_adapter_count(adapters, node, verdict);
  judge_firmware(adapters, verdict);
  verdict.measure({.name = "adapters", .value = static_cast<double>(adapters.size()), .unit = "count"});
  verdict.note(fmt::format("for jobs, over {}: {}", adapters.front().link_layer, adapter_labels(adapters)));
  std::set<std::string> judged;
  for (const auto& adapter : adapters) judged.insert(adapter.label());
  const auto others = filtered(node.network.adapters, [&](const Adapter& adapter) {
    return !judged.contains(adapter.label()) && !adapter.is_virtual_function;
  });
  return others.empty() ? verdict : verdict.note("not judged: " + adapter_labels(others));
}

}  // namespace gpuvet
