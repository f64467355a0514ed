#include "harness/platform/nvidia/cuda_api.hpp"

#include <fmt/format.h>

#include <map>

namespace gpuvet {

std::string CudaApi::bare_uuid(CUdevice device) const {
  CUuuid uuid{};
  require(device_uuid == nullptr ? CUDA_ERROR_NOT_SUPPORTED : device_uuid(&uuid, device), "cuDeviceGetUuid");
  std::string text;
  for (int index = 0; const char byte : uuid.bytes) {
    if (index == 4 || index == 6 || index == 8 || index == 10) text += '-';
    text += fmt::format("{:02x}", static_cast<unsigned char>(byte));
    ++index;
  }
  return text;
}

}  // namespace gpuvet
