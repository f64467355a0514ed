#include "harness/driver/nvml_api.hpp"

#include <fmt/format.h>

#include <map>

namespace gpuvet {

std::string describe_nvml_result(int result) {
  static const std::map<int, const char*> meanings{
      {2, "invalid argument"},
      {3, "not supported"},
      {4, "no permission"},
      {6, "not found"},
      {9, "driver not loaded"},
      {10, "timeout"},
      {13, "function absent"},
      {15, "GPU is lost"},
      {16, "reset required"},
      {17, "blocked by the operating system"},
      {18, "library and kernel module differ"},
      {999, "unknown error"},
  };
  const auto meaning = meanings.find(result);
  if (meaning == meanings.end()) return fmt::format("NVML error {}", result);
  return fmt::format("NVML error {} ({})", result, meaning->second);
}

}  // namespace gpuvet
