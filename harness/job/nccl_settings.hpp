#pragma once

#include <string>

#include "harness/support/descriptor.hpp"

namespace gpuvet {

/// Gives this process the NCCL settings of a check, and keeps NCCL's log in memory. Inherited settings could
/// steer traffic around a fault or silence the log, so they are dropped; the configuration files still count.
/// Between nodes they stay, since they choose the site's network. Must precede the first call into NCCL.
class NcclSettings {
 public:
  NcclSettings(int rank, bool shares_gpu, bool spans_nodes);

  [[nodiscard]] std::string log() const;

 private:
  [[nodiscard]] std::string log_path() const { return "/proc/self/fd/" + std::to_string(log_.get()); }

  Descriptor log_;
};

}  // namespace gpuvet
