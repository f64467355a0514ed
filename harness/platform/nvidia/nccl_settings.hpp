// NCCL's variables and configuration files.
#pragma once

#include <string>
#include <vector>

#include "harness/base/descriptor.hpp"
#include "harness/base/environment.hpp"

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

/// These variables, and what the file that NCCL_CONF_FILE names adds to them.
Environment with_conf_file(Environment variables);

/// The names of this node's network interfaces.
std::vector<std::string> network_interfaces();

}  // namespace gpuvet
