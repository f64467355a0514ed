#include "harness/judge/saved_node.hpp"

#include <stdexcept>

#include "harness/judge/ports.hpp"
#include "harness/judge/requirements.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/ownership.hpp"

namespace gpuvet {
namespace {

/// What a live run's driver and visibility checks would look into. A saved snapshot only shows that it is
/// there.
void judge_driver_state(const Snapshot& node, Judgement& verdict) {
  for (const auto& card : node.kernel.gpus) {
    const auto gpu = gpu_at(card.pci, node);
    if (card.is_set_aside() || node.kernel.is_console(card)) continue;
    if (!card.responds) {
      verdict.fail(
          finding(codes::hardware_fallen_off_bus, gpu.label + " no longer answers on the PCI bus").on(gpu));
    } else if (!has(node.nvml.devices, card.pci, &NvmlDevice::pci)) {
      verdict.cannot_tell(gpu.label +
                          " is on the PCI bus, but NVML did not list it; run `gpuvet run` on the node");
    }
  }
  if (node.nvml.devices.empty()) verdict.cannot_tell("it shows no GPU");
  for (const int result : node.nvml.unreachable) {
    const auto message = "NVML could not reach a GPU: " + describe_nvml_result(result);
    if (is_fatal_result(result) && verdict.result().status != Status::fail)
      verdict.fail(fatal_result_finding(result, message));
    verdict.cannot_tell(message);
  }
  if (node.cuda.library.init_result != 0 || !node.cuda.library.error.empty())
    verdict.cannot_tell("CUDA did not start there; run `gpuvet run` on the node for the cause");
}

/// A reboot keeps MIG on, and removes the instances.
void judge_mig_instances(const Snapshot& node, Judgement& verdict) {
  const auto empty = filtered(whole_gpus(node), [&](const Gpu& gpu) {
    const auto* device = nvml_device_of(gpu, node);
    return device->mig_enabled && device->instances.empty();
  });
  if (empty.empty()) return;
  auto found =
      finding(codes::visibility_no_device, "MIG is on, but there is no instance on " + labels_of(empty));
  found.advising(Action::fix_config,
                 "Create instances with `nvidia-smi mig -cgi PROFILE -C`, or turn MIG off.");
  // A job sees no instance but its own.
  verdict.add_problem(empty.size() == node.nvml.devices.size() ? Problem::failure(found)
                                                               : Problem::inconclusive(found));
}

std::vector<DumpJudge> (*list_of_dump_judges)() = nullptr;

}  // namespace

void add_findings(Judgement& verdict, const Judgement& part) {
  const auto& result = part.result();
  for (const auto& found : result.findings) {
    if (found.severity == Severity::warning) {
      verdict.warn(found);
    } else {
      verdict.add_problem({result.status, found.message, found});
    }
  }
  if (result.status == Status::inconclusive) verdict.cannot_tell(result.reason);
  if (!result.open_question.empty()) verdict.cannot_tell(result.open_question);
}

bool use_dump_judges(std::vector<DumpJudge> (*list)()) {
  list_of_dump_judges = list;
  return true;
}

std::vector<Gpu> whole_gpus(const Snapshot& node) {
  auto gpus = mapped(node.nvml.devices, [&](const NvmlDevice& device) { return gpu_at(device.pci, node); });
  std::ranges::sort(gpus, {}, &Gpu::pci);
  return gpus;
}

Judgement judge_saved_adapters(const Snapshot& node, const Requirements& required) {
  Judgement verdict;
  add_findings(verdict, judge_adapters(node, required));
  for (const auto& of_port : judge_ports(node, required)) add_findings(verdict, of_port);
  add_findings(verdict, judge_required_adapters(required, node));
  return verdict;
}

Judgement judge_saved_node(const Snapshot& node, const Requirements& required) {
  Judgement verdict;
  judge_driver_state(node, verdict);
  judge_mig_instances(node, verdict);
  if (list_of_dump_judges == nullptr) throw std::logic_error{"this program has no checks"};
  for (const auto judge : list_of_dump_judges()) add_findings(verdict, judge(node, required));
  return verdict;
}

}  // namespace gpuvet
