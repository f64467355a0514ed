// What a site's jobs need, from its TOML file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace gpuvet {

enum class GpuRequest : std::uint8_t { gres, gpus, gpus_per_node };

/// What is unset is unknown. An empty account or partition says that none is needed.
struct Site {
  std::optional<std::string> account;
  std::optional<std::string> partition;
  std::string qos;
  std::vector<std::string> modules;
  GpuRequest gpu_request = GpuRequest::gres;
  std::string gpu_type;
  std::optional<int> gpus_per_node;
  std::string image;
  std::vector<std::string> runtime_arguments;
  /// gpuvet's path on the compute nodes, if it is not this program's.
  std::string program;
};

/// Throws UsageError.
Site read_site(const std::string& path);

}  // namespace gpuvet
