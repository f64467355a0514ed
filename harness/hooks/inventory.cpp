#include "harness/hooks/inventory.hpp"

#include "harness/base/environment.hpp"
#include "harness/base/text.hpp"
#include "harness/hooks/state_folder.hpp"
#include "harness/judge/ports.hpp"
#include "harness/judge/saved_node.hpp"
#include "harness/model/adapter_roles.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/check_name.hpp"
#include "harness/record/look.hpp"

namespace gpuvet {
namespace {

KnownPart known_part_of_adapter(const Adapter& adapter) {
  const auto part = part_of_adapter(adapter);
  return {part.kind, part.id, part.label, part.pci};
}

std::vector<KnownPart> parts_of_kind(const std::vector<KnownPart>& parts, const std::string& kind) {
  return filtered(parts, [&](const KnownPart& part) { return part.kind == kind; });
}

void judge_known_gpus(const std::vector<KnownPart>& known, std::optional<int> gpus_in_slurm,
                      const Snapshot& node, Judgement& verdict) {
  const auto& devices = node.nvml.devices;
  if (!node.kernel.shows_bus && !node.nvml.library.works()) return;
  const auto cards =
      filtered(node.kernel.gpus, [&](const PciGpu& card) { return !node.kernel.is_console(card); });
  const auto count = std::max(cards.size(), devices.size());
  for (const auto& gpu : count < known.size() ? known : std::vector<KnownPart>{}) {
    const bool is_silent_on_bus =
        has(cards, gpu.pci, &PciGpu::pci) && !has(devices, gpu.pci, &NvmlDevice::pci);
    if (has(devices, gpu.id, &NvmlDevice::uuid) || is_silent_on_bus) continue;
    verdict.fail(finding(codes::hardware_gpu_missing,
                         "the GPU at {} has vanished: the node has {}, and had {}", gpu.pci,
                         counted(count, "GPU"), known.size())
                     .on({.label = gpu.label,
                          .position = gpu.position,
                          .uuid = gpu.id,
                          .pci = gpu.pci,
                          .serial = gpu.serial})
                     .missing(known.size() - count));
  }
  // Under MIG, Slurm counts instances. A GRES without a type may be AMD's.
  const bool counts_gpus = !has(devices, true, &NvmlDevice::mig_enabled) && node.kernel.amd_gpus == 0 &&
                           (cards.empty() || node.nvml.library.works());
  if (verdict.has_problem() || !counts_gpus || std::cmp_greater_equal(count, gpus_in_slurm.value_or(0)))
    return;
  const auto wanted = static_cast<std::size_t>(*gpus_in_slurm);
  auto lack = finding(codes::hardware_gpu_missing, "the node has {}, and its Gres= in Slurm has {}",
                      counted(count, "GPU"), wanted);
  // Few nodes lose two thirds of their GPUs, but a reboot can turn MIG off on all of them.
  if (has(devices, true, &NvmlDevice::can_mig) && wanted >= 3 * count) {
    lack = finding(codes::visibility_fewer_than_allocated, lack.message + "; MIG is off")
               .advising(Action::fix_config, "Turn MIG on and create the instances, or correct Gres=.");
  }
  verdict.fail(lack.missing(wanted - count));
}

void judge_known_adapters(const std::vector<KnownPart>& known, const Snapshot& node, Judgement& verdict) {
  const auto count = parts_of_kind(working_parts_of(node), "adapter").size();
  if (count >= known.size()) return;
  for (const auto& part : known) {
    const auto ports = filtered(node.network.adapters, [&](const Adapter& port) {
      return is_same_part(part, known_part_of_adapter(port));
    });
    if (has(ports, true, &Adapter::is_active)) continue;
    if (ports.empty()) {
      verdict.fail(finding(codes::network_adapter_missing, part.label + " has vanished")
                       .on_part({part.kind, part.label, part.id, part.pci})
                       .missing(known.size() - count));
    } else {
      verdict.fail(on_adapter(finding(codes::network_port_down, part.label + " was active, and is not now"),
                              ports.front()));
    }
  }
}

/// Whether the port has a fault of this kind that only a comparison with an earlier look finds.
bool has_change_as_fault(const std::vector<Fault>& faults, const Adapter& port, const FindingType& type) {
  const auto of_port = fault_of(on_adapter(finding(type, ""), port));
  const auto of_adapter = fault_of(finding(type, "").on_part(part_of_adapter(port)));
  return has(faults, true, [&](const Fault& fault) {
    return fault.check == check_names::since_last_check &&
           (is_same_trouble(fault, of_port) || is_same_trouble(fault, of_adapter));
  });
}

}  // namespace

std::vector<KnownPart> working_parts_of(const Snapshot& node) {
  auto parts = mapped(whole_gpus(node), known_part_of);
  if (!is_built_for_rdma(node)) return parts;
  for (const auto& port : job_adapters(node)) {
    const auto part = known_part_of_adapter(port);
    if (port.is_active() && !port.is_virtual_function && !has(parts, part.id, &KnownPart::id))
      parts.push_back(part);
  }
  return parts;
}

Judgement judge_inventory(const std::vector<KnownPart>& known, std::optional<int> gpus_in_slurm,
                          const Snapshot& node, bool has_settled) {
  Judgement verdict;
  if (node.cut_short) return verdict.skip("the look at the node did not end");
  judge_known_gpus(parts_of_kind(known, "gpu"), has_settled ? gpus_in_slurm : std::nullopt, node, verdict);
  if (!has_settled || !node.network.gap.empty() || !node.network.hung_adapter.empty())
    return verdict.skip("its ports cannot be judged yet");
  judge_known_adapters(parts_of_kind(known, "adapter"), node, verdict);
  return verdict.note("no part has vanished");
}

void note_known_gpus(RunOptions& options, const HookState& state) {
  options.has_lost_a_gpu = [known = parts_of_kind(state.record.parts, "gpu"),
                            gpus_in_slurm = state.gpus_in_slurm](const Snapshot& node) {
    Judgement verdict;
    judge_known_gpus(known, gpus_in_slurm, node, verdict);
    return has(verdict.result().findings, codes::hardware_gpu_missing.code, &Finding::code);
  };
}

void note_known_gpus(RunOptions& options, const std::string& state_folder, bool is_simulated) {
  if (options.rules.waivers.empty() || state_folder.empty() || !path_exists(state_folder)) return;
  try {
    note_known_gpus(options, StateFolder{state_folder, node_name_in_slurm(), is_simulated}.peek());
  } catch (const std::exception&) {
    return;  // The health check and a retest report a record that cannot be read.
  }
}

std::vector<Adapter> ports_before_slowing(const HookState& state) {
  auto known = state.slowed_ports;
  if (state.look) append(known, state.look->network.adapters);
  std::vector<Adapter> ports;
  for (const auto& port : known) {
    if (has_change_as_fault(state.record.faults, port, codes::network_port_slow) &&
        !has(ports, port.label(), &Adapter::label))
      ports.push_back(port);
  }
  return ports;
}

Judgement judge_slowed_ports(const std::vector<Adapter>& ports, const Snapshot& node) {
  Judgement verdict;
  for (const auto& port : ports)
    verdict.add_unless_skipped(judge_port_link_changes(port, node, node, "since an earlier health check"));
  return verdict;
}

void forget_overruled_ports(HookState& state, const std::vector<Fault>& faults_before) {
  if (!state.look) return;
  for (const auto& type :
       {codes::network_adapter_missing, codes::network_port_down, codes::network_port_slow}) {
    std::erase_if(state.look->network.adapters, [&](const Adapter& port) {
      return has_change_as_fault(faults_before, port, type) &&
             !has_change_as_fault(state.record.faults, port, type);
    });
  }
}

}  // namespace gpuvet
