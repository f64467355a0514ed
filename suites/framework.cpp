// Does the PyTorch of this environment see what CUDA sees?
#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/experiments/pytorch.hpp"
#include "harness/platform/nvidia/cuda_api.hpp"
#include "harness/run/check.hpp"

namespace gpuvet {
namespace {

GPUVET_CHECK(framework, pytorch, .stage = Stage::framework, .work = Work::on_gpus,
             .occasion = Occasion::on_request, .timeout = 180, .timed_phases = 1) {
  const auto torch = ask_pytorch(deadline_in(timeout()));
  if (!torch.installed) GTEST_SKIP() << "this environment has no PyTorch";
  if (torch.version.empty())
    return fail(finding("framework.no-device", "PyTorch does not import: " + torch.error));
  if (torch.cuda.empty())
    return fail(
        finding("framework.cpu-only-build", fmt::format("PyTorch {} was built without CUDA", torch.version)));

  const auto name = fmt::format("PyTorch {} for CUDA {}", torch.version, torch.cuda);
  if (!torch.error.empty())
    return fail(finding("framework.no-device", fmt::format("{} cannot start CUDA: {}", name, torch.error)));
  const auto expected = each(seen().cuda.devices, &CudaDevice::bare_uuid);
  if (torch.uuids.size() != expected.size()) {
    return fail(finding(
        "framework.no-device",
        fmt::format("{} sees {}, and CUDA {}", name, counted(torch.uuids.size(), "GPU"), expected.size())));
  }
  // Under MIG, PyTorch may give the whole GPU's UUID.
  const auto whole_gpus = each(owned(), [](const Gpu& gpu) { return without_prefix(gpu.uuid); });
  for (const auto& uuid : torch.uuids) {
    if (uuid.empty() || has(expected, uuid) || has(whole_gpus, uuid)) continue;
    return fail(
        finding("framework.no-device", fmt::format("{} sees GPU-{}, which is not one of ours", name, uuid)));
  }
  note(fmt::format("{} sees {}{}", name, counted(expected.size(), "GPU"),
                   has(torch.uuids, "") ? ", but is too old to give UUIDs" : ""));
}

}  // namespace
}  // namespace gpuvet
