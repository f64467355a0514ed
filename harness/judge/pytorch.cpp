#include "harness/judge/pytorch.hpp"
#include "harness/base/text.hpp"
#include "harness/model/catalogue.hpp"

namespace gpuvet {

Judgement judge_pytorch(const PyTorchView& torch, const NodeView& node) {
  Judgement verdict;
  if (!torch.installed) return verdict.skip("this environment has no PyTorch");
  if (torch.version.empty())
    return verdict.fail(finding(codes::framework_no_device, "PyTorch does not import: " + torch.error));
  if (torch.cuda.empty())
    return verdict.fail(
        finding(codes::framework_cpu_only_build, "PyTorch {} was built without CUDA", torch.version));

  const auto name = fmt::format("PyTorch {} for CUDA {}", torch.version, torch.cuda);
  if (!torch.error.empty())
    return verdict.fail(finding(codes::framework_no_device, "{} cannot start CUDA: {}", name, torch.error));
  const auto expected = mapped(node.seen.cuda.devices, &CudaDevice::bare_uuid);
  if (torch.uuids.size() != expected.size()) {
    return verdict.fail(finding(codes::framework_no_device, "{} sees {}, and CUDA {}", name,
                                counted(torch.uuids.size(), "GPU"), expected.size()));
  }
  // Under MIG, PyTorch may give the whole GPU's UUID.
  const auto whole_gpus = mapped(node.owned, [](const Gpu& gpu) { return without_prefix(gpu.uuid); });
  for (const auto& uuid : torch.uuids) {
    if (uuid.empty() || has(expected, uuid) || has(whole_gpus, uuid)) continue;
    return verdict.fail(
        finding(codes::framework_no_device, "{} sees GPU-{}, which is not one of ours", name, uuid));
  }
  return verdict.note(fmt::format("{} sees {}{}", name, counted(expected.size(), "GPU"),
                                  has(torch.uuids, "") ? ", but is too old to give UUIDs" : ""));
}

}  // namespace gpuvet
