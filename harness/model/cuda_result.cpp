#include "harness/model/cuda_result.hpp"
#include <map>

#include <fmt/format.h>

namespace gpuvet {

std::string describe_cuda_result(int result) {
  static const std::map<int, const char*> meanings{
      {1, "invalid value"},
      {2, "out of memory"},
      {3, "not initialised"},
      {34, "stub library"},
      {46, "device unavailable"},
      {100, "no device"},
      {101, "invalid device"},
      {200, "invalid kernel image"},
      {201, "no context"},
      {209, "no code for this GPU"},
      {214, "uncorrectable ECC error"},
      {217, "peer access unsupported"},
      {220, "uncorrectable NVLink error"},
      {222, "PTX newer than the driver"},
      {304, "operating system call failed"},
      {700, "illegal address"},
      {702, "launch timed out"},
      {711, "too many peers"},
      {719, "launch failed"},
      {801, "not supported"},
      {802, "system not ready"},
      {803, "library and kernel module differ"},
      {804, "forward compatibility unsupported on this GPU"},
      {999, "unknown error"},
  };
  const auto meaning = meanings.find(result);
  if (meaning == meanings.end()) return fmt::format("CUDA error {}", result);
  return fmt::format("CUDA error {} ({})", result, meaning->second);
}

}  // namespace gpuvet
