#include "harness/judge/in_service.hpp"

#include "harness/judge/health.hpp"
#include "harness/judge/leftovers.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/ownership.hpp"

namespace gpuvet {
namespace {

bool is_computing(const Gpu& gpu, const Snapshot& node) {
  return !usage_of(gpu, node).value_or(Usage{}).compute_pids.empty();
}

}  // namespace

Judgement judge_gpu_in_use(const Gpu& gpu, const Snapshot& node) {
  Judgement verdict;
  const auto* device = nvml_device_of(gpu, node);
  if (device == nullptr) return verdict.skip("NVML does not list " + gpu.label);
  // Other checks speak of a reading that failed, and a run under load of a slowdown that nothing confirms.
  const auto clocks = judge_clocks(gpu, {device->health});
  if (has(clocks.result().findings, codes::hardware_throttled.code, &Finding::code) && clocks.has_problem())
    verdict.add(clocks);
  if (!is_computing(gpu, node)) return verdict.note("no job computes on it");

  const auto link = judge_idle_pcie_link(gpu, node);
  if (has(link.result().findings, codes::hardware_pcie.code, &Finding::code)) {
    verdict.fail(finding(codes::hardware_pcie, "{}: PCIe x{} under a job, narrower than the other GPUs",
                         gpu.label, device->health.pcie_width.value)
                     .on(gpu));
  }
  return verdict.note("nothing slows its job down");
}

Judgement judge_memory_is_free_again(const Gpu& gpu, const Snapshot& node) {
  Judgement verdict;
  if (!usage_of(gpu, node) || is_computing(gpu, node)) return verdict.skip("its memory may be a job's");
  if (leftovers_on(gpu, node, "").leaked_bytes > 0)
    return verdict.skip("memory is taken, and no process holds it");
  return verdict.note("no memory is taken without an owner");
}

}  // namespace gpuvet
