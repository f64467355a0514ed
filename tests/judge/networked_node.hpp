// Invented snapshots of nodes that have network adapters.
#pragma once

#include "harness/judge/ports.hpp"
#include "harness/judge/saved_node.hpp"
#include "harness/model/adapter_roles.hpp"
#include "tests/judge/sound_node.hpp"

namespace gpuvet::test {

inline Adapter active_port(const std::string& name, const std::string& model = "MT4129",
                           std::string_view layer = link_layers::infiniband, double gbps = 400) {
  return {.name = name,
          .model = model,
          .firmware = "28.39.1002",
          .link_layer = std::string{layer},
          .state = "active",
          .physical_state = "LinkUp",
          .gbps = gbps,
          .was_used = true};
}

inline void take_down(Adapter& port, bool was_used = true) {
  port.state = "down";
  port.physical_state = "Polling";
  port.gbps = 10;
  port.was_used = was_used;
}

inline PciDevice& add_pci_device(Snapshot& node, const std::string& pci, const std::string& id,
                                 const std::vector<std::string>& bridges) {
  return node.host.devices.emplace_back(PciDevice{.pci = pci,
                                                  .bridges = bridges,
                                                  .id = id,
                                                  .lanes = 16,
                                                  .max_lanes = 16,
                                                  .transfers = 32,
                                                  .max_transfers = 32,
                                                  .corrected_errors = Reading::of(5),
                                                  .uncorrected_errors = Reading::of(1),
                                                  .acs_control = Reading::of(0),
                                                  .iommu = "identity"});
}

/// GPU N shares a switch with mlx5_N at 0000:2N:00.0. The switch's upstream port is 0000:3N:00.0.
inline Snapshot networked_node(int gpus) {
  auto node = sound_node(gpus);
  node.host = {.is_x86 = true, .has_peer_memory = true, .memlock = Memlock{}};
  node.network.verbs.emplace();
  for (int place = 0; place < gpus; ++place) {
    const auto at = [&](int bus, int device = 0) {
      return fmt::format("0000:{}{}:0{}.0", bus, place, device);
    };
    add_pci_device(node, at(0), "8086:352a", {});
    add_pci_device(node, at(3), "1000:c030", {at(0)});
    for (const int port : {0, 1}) add_pci_device(node, at(4, port), "1000:c030", {at(0), at(3)});
    add_pci_device(node, at(1), "10de:2330", {at(0), at(3), at(4, 0)});
    add_pci_device(node, at(2), "15b3:1021", {at(0), at(3), at(4, 1)}).class_code = "0207";
    node.cuda.devices.push_back({.pci = at(1), .can_gpudirect = true});
    node.network.adapters.emplace_back(active_port(fmt::format("mlx5_{}", place))).pci = at(2);
    node.network.verbs->devices.push_back(node.network.adapters.back().name);
  }
  return node;
}

inline PciDevice& device_at(Snapshot& node, const std::string& pci) {
  return *find_by(node.host.devices, pci, &PciDevice::pci);
}

/// summary_of, and the labels of the parts that are blamed.
inline std::string blame_in(const Judgement& judgement) {
  auto text = summary_of(judgement);
  for (const auto& found : judgement.result().findings) {
    if (found.subject.part) text += " " + found.subject.part->label;
  }
  return text;
}

}  // namespace gpuvet::test
