// Can each GPU be used, and does it compute?
#include <fmt/ranges.h>

#include "harness/base/ranges.hpp"
#include "harness/base/text.hpp"
#include "harness/experiments/exercises.hpp"
#include "harness/model/ownership.hpp"
#include "harness/observe/holders.hpp"
#include "harness/observe/limits.hpp"
#include "harness/platform/nvidia/nvml_api.hpp"
#include "harness/run/check.hpp"

namespace gpuvet {
namespace {

/// Names the users from /proc where possible, since NVML's PIDs may be another namespace's.
std::string describe_users(const Usage& usage, std::optional<int> minor, const Occupants& occupants) {
  const auto visible = those(
      occupants.holders, [&](const Holder& holder) { return holder.uses_cuda && has(holder.minors, minor); });
  if (!visible.empty()) return fmt::to_string(fmt::join(each(visible, describe), ", "));
  if (usage.compute_pids.empty()) return "a process that cannot be seen from here";
  return fmt::format("PID {} by NVML's count", fmt::join(usage.compute_pids, ", "));
}

// A driver that runs out of either fails in ways that look like a broken GPU.
GPUVET_CHECK(runtime, limits, .stage = Stage::limits, .modes = Modes::host) {
  const auto& room = seen().environment.headroom;
  if (!room) GTEST_SKIP() << "the look at the node ended before it got to them";
  const auto demand = [&](int found, int needed, const char* what) {
    if (found >= needed) return;
    report(Setback::doubt(finding(
        "runtime.limit-too-low",
        fmt::format("there is room for only {} {}, and the checks may need {}", found, what, needed))));
  };
  demand(room->files, ample_headroom.files, "open files");
  demand(room->threads, ample_headroom.threads, "more threads");
  note(fmt::format("room for {} open files and {} more threads", room->files, room->threads));
}

GPUVET_CHECK(runtime, available, .stage = Stage::occupancy, .scope = Scope::gpu, .modes = Modes::host,
             .needs = {"teardown.leftovers"}) {
  const auto* device = nvml_device_of(gpu(), seen());
  auto usage = usage_of(gpu(), seen());
  if (device == nullptr || !usage) return cannot_tell("NVML does not list " + gpu().label);
  if (device->compute_mode == NVML_COMPUTEMODE_PROHIBITED) {
    return fail(
        finding("runtime.device-busy", gpu().label + " is in the prohibited compute mode")
            .on(gpu())
            .advising(Action::fix_config, fmt::format("Run `nvidia-smi -i {} -c DEFAULT`.", gpu().uuid)));
  }
  if (situation().is_contested) {
    return report(
        Setback::doubt(finding("runtime.device-busy", "another run of gpuvet is testing some of our GPUs")
                           .advising(Action::fix_job, "Run again once it has ended.")));
  }

  // The server of MPS keeps a context while it has no client, and NVML lists its clients too.
  std::erase_if(usage->compute_pids, [&](unsigned pid) {
    const auto* holder = find_by(seen().occupants.holders, static_cast<int>(pid), &Holder::pid);
    return holder != nullptr && holder->name == "nvidia-cuda-mps";
  });
  // NVML omits processes of other PID namespaces, so an empty list does not prove an idle GPU.
  const bool holds_memory = usage->memory_result == 0 && !usage->has_graphics && !usage->is_numa_memory &&
                            usage->used_bytes > usage->total_bytes / 10;
  if (!usage->compute_pids.empty() || holds_memory) {
    const auto message =
        fmt::format("{} is in use by {}, with {} taken", gpu().label,
                    describe_users(*usage, device->minor, seen().occupants), mebibytes(usage->used_bytes));
    return report(Setback::doubt(finding("runtime.device-busy", message).on(gpu())));
  }
  if (is_unsupported(usage->processes_result)) GTEST_SKIP() << "the driver does not list the GPU's processes";
  if (usage->processes_result != 0)
    return cannot_tell("listing processes gave " + describe_nvml_result(usage->processes_result));
  note(device->compute_mode == NVML_COMPUTEMODE_DEFAULT ? "idle" : "idle, in an exclusive compute mode");
}

GPUVET_CHECK(runtime, kernel, .stage = Stage::kernel, .scope = Scope::gpu, .work = Work::on_gpus) {
  const Device& device = open(gpu());

  working_on({"running a kernel", gpu()});
  const auto result = compute_and_check(device, seed());
  measure({.name = "mismatched_words",
           .value = static_cast<double>(result.mismatched),
           .unit = "count",
           .max = 0});
  if (result.mismatched != 0) {
    fail(finding("hardware.compute",
                 fmt::format("a kernel on {} got {}", gpu().label, result.describe("word")))
             .on(gpu()));
  }
  note(fmt::format("{} words right", result.count));
}

}  // namespace
}  // namespace gpuvet
