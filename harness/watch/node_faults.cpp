#include "harness/watch/node_faults.hpp"

#include "harness/judge/changes.hpp"
#include "harness/judge/health.hpp"
#include "harness/judge/links.hpp"
#include "harness/judge/ports.hpp"
#include "harness/judge/saved_node.hpp"
#include "harness/model/adapter_roles.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/ownership.hpp"

namespace gpuvet {
namespace {

constexpr std::string_view while_the_job_ran = "while the job ran";

/// A GPU that was lost before the first look is not among the job's, since NVML does not list it.
void judge_unlisted_gpus(const Snapshot& node, Judgement& verdict) {
  bool is_named = false;
  for (const auto& card : node.kernel.gpus) {
    if (card.responds || card.is_set_aside() || (card.minor && !node.files.permits(*card.minor))) continue;
    const auto gpu = gpu_at(card.pci, node);
    verdict.fail(
        finding(codes::hardware_fallen_off_bus, gpu.label + " no longer answers on the PCI bus").on(gpu));
    is_named = true;
  }
  auto results = node.nvml.unreachable;
  if (node.nvml.library.init_result != 0) results.push_back(node.nvml.library.init_result);
  for (const int result : results) {
    const auto message = "NVML could not reach a GPU: " + describe_nvml_result(result);
    if (!is_fatal_result(result)) verdict.cannot_tell(message);
    if (is_fatal_result(result) && !is_named) verdict.fail(fatal_result_finding(result, message));
  }
  if (!node.nvml.library.error.empty() && !node.kernel.gpus.empty())
    verdict.cannot_tell("NVML did not load: " + node.nvml.library.error);
}

}  // namespace

Judgement judge_working_gpus(const std::vector<Gpu>& gpus, const Snapshot& now, const Snapshot* earlier,
                             double seconds) {
  Judgement verdict;
  for (const auto& gpu : gpus) {
    if (const auto* device = nvml_device_of(gpu, now)) {
      for (const auto judge : passive_health_judges) add_findings(verdict, judge(gpu, device->health));
      add_findings(verdict, judge_links(gpu, now, {}));
      add_findings(verdict, judge_idle_pcie_link(gpu, now));
    }
    if (earlier == nullptr || nvml_device_of(gpu, *earlier) == nullptr) continue;
    add_findings(verdict, judge_new_faults(gpu, *earlier, now));
    add_findings(verdict, judge_counters(gpu, *earlier, now, seconds, while_the_job_ran));
  }
  judge_unlisted_gpus(now, verdict);
  return verdict;
}

Judgement judge_working_ports(const Requirements& required, const Snapshot& now, const Snapshot* earlier,
                              double seconds) {
  Judgement verdict;
  if (const auto problem = why_adapters_are_unknown(now.network)) return verdict.add_problem(*problem);
  for (const auto& of_port : judge_ports(now, required)) add_findings(verdict, of_port);
  if (earlier == nullptr) return verdict;
  for (const auto& port : job_adapters(*earlier))
    add_findings(verdict, judge_port_changes(port, *earlier, now, seconds, while_the_job_ran));
  return verdict;
}

}  // namespace gpuvet
