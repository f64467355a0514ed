// What the checks that measure a speed share. The supervisor judges their figures; see
// harness/judge/speeds.hpp.
#pragma once

#include <fmt/format.h>

#include "harness/run/check.hpp"

namespace gpuvet {

class TimedCheck : public Check {
 protected:
  /// Instances of one GPU may differ in size.
  [[nodiscard]] Conditions within(const Device& device) const {
    if (gpu().mig_uuid.empty()) return {};
    return {fmt::format("MIG, {} SMs, {:.0f} GiB", device.multiprocessors(),
                        static_cast<double>(device.total_bytes()) / (1U << 30U))};
  }
};

/// `needs` are the checks whose trouble would make this one slow too.
inline CheckSpec timed_on_each_gpu(Stage stage, Timing timing, std::vector<std::string> needs) {
  needs.emplace_back("memory.addresses");
  return {.stage = stage,
          .scope = Scope::gpu,
          .work = Work::on_gpus,
          .modes = Modes::host,
          .level = timing == Timing::sustained ? Level::long_ : Level::standard,
          .needs = std::move(needs),
          .timing = timing};
}

/// The checks without which a wrong value could not be put down to a link. Tensor cores play no part there.
inline std::vector<std::string> sound_gpus_and(std::vector<std::string> more) {
  append(more, {"memory", "compute.integer", "compute.fp32", "compute.fp64"});
  return more;
}

}  // namespace gpuvet
