#pragma once

#include <functional>
#include <string>

#include "harness/node/host_paths.hpp"
#include "harness/node/inventory.hpp"

namespace gpuvet {

struct SurveyTask {
  HostPaths paths;
  bool find_occupants = false;
  bool find_nccl = false;
};
GPUVET_WIRE(SurveyTask, paths, find_occupants, find_nccl)

/// What is known so far, and the next step, which is empty at the end.
struct SurveyProgress {
  Inventory inventory;
  std::string next_step;
};
GPUVET_WIRE(SurveyProgress, inventory, next_step)

/// Looks at the node. Any step can hang or crash on a sick one, so `publish` is called before each.
void survey(const SurveyTask& task, const std::function<void(const SurveyProgress&)>& publish);

}  // namespace gpuvet
