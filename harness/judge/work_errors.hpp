// What it means when work that is known to be sound goes wrong on a GPU.
#pragma once

#include <optional>
#include <string>

#include "harness/base/process/child.hpp"
#include "harness/model/finding.hpp"

namespace gpuvet {

/// What a process was doing, and on which GPUs, when it last said so.
struct Activity {
  std::string what = "starting";
  std::optional<Gpu> gpu;
  std::optional<Gpu> peer;
};
GPUVET_WIRE(Activity, what, gpu, peer)

Setback diagnose_cuda_error(int result, const std::string& description, const Activity& activity);
Setback diagnose_hang(double seconds, const Activity& activity);
/// For a process that ended before it had finished.
Setback diagnose_death(const ExitStatus& status, const std::string& output, const Activity& activity);

}  // namespace gpuvet
