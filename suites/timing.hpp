// What the checks that measure a speed share. The supervisor judges their figures, with judge/speeds.hpp.
#pragma once
#include <string>
#include <vector>
#include "harness/model/gpu.hpp"
#include "harness/model/report.hpp"
#include "harness/platform/nvidia/device.hpp"
#include "harness/run/check_spec.hpp"

namespace gpuvet {

/// MIG instances of one GPU may differ in size.
inline Conditions conditions_within(const Gpu& gpu, const Device& device) {
  if (gpu.mig_uuid.empty()) return {};
  return {fmt::format("MIG, {} SMs, {:.0f} GiB", device.multiprocessors(),
                      static_cast<double>(device.total_bytes()) / (1U << 30U))};
}

/// `needs` are the checks whose failure would make this one slow too.
inline CheckSpec timed_on_each_gpu(Timing timing, std::vector<std::string> needs,
                                   std::vector<std::string> after = {}) {
  needs.emplace_back("memory.addresses");
  return {.on = each_gpu,
          .work = Work::on_gpus,
          .modes = Modes::host,
          .level = timing == Timing::sustained ? Level::long_ : Level::standard,
          .needs = std::move(needs),
          .after = std::move(after),
          .timing = timing};
}

}  // namespace gpuvet
