// Records how a real driver behaves, so that the simulator can be compared with it.
#pragma once

#include <string>

#include "harness/model/host_paths.hpp"

namespace gpuvet {

struct RecordTask {
  HostPaths paths;
  std::string our_nccl;
};
GPUVET_WIRE(RecordTask, paths, our_nccl)

/// Tries, on the first owned GPU, what the documentation leaves open. "behaviour" holds what any machine of
/// this kind should repeat, "figures" what varies, and "problems" what did not work. Throws if there is no
/// idle GPU. Only for a helper process, since it starts Jobs and can hang in the driver.
Message record_driver(const RecordTask& task);

}  // namespace gpuvet
