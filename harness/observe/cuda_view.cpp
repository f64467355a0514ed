#include "harness/observe/cuda_view.hpp"

#include <array>

#include "harness/platform/nvidia/cuda_api.hpp"

namespace gpuvet {
namespace {

CudaDevice read_device(const CudaApi& cuda, int ordinal) {
  constexpr int text_size = 96;
  CUdevice device = 0;
  std::array<char, text_size> name{};
  std::array<char, text_size> pci{};
  require(cuda.device_get(&device, ordinal), "cuDeviceGet");
  require(cuda.device_name(name.data(), text_size, device), "cuDeviceGetName");
  require(cuda.device_pci(pci.data(), text_size, device), "cuDeviceGetPCIBusId");
  std::size_t total_bytes = 0;
  require(cuda.device_memory(&total_bytes, device), "cuDeviceTotalMem");
  // An older driver does not know these attributes.
  const auto offers = [&](CUdevice_attribute attribute) {
    int value = 0;
    return cuda.device_attribute(&value, attribute, device) == CUDA_SUCCESS && value != 0;
  };
  return {.bare_uuid = cuda.bare_uuid(device),
          .name = name.data(),
          .pci = canonical_pci(pci.data()),
          .total_bytes = total_bytes,
          .can_gpudirect = offers(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED),
          .can_dma_buf = offers(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED)};
}

}  // namespace

CudaView read_cuda_view() {
  CudaView view;
  try {
    const CudaApi cuda;
    view.library.path = cuda.library.path();
    cuda.driver_version(&view.version);
    require(cuda.init(0), "cuInit");
    int count = 0;
    require(cuda.device_count(&count), "cuDeviceGetCount");
    for (int ordinal = 0; ordinal < count; ++ordinal) view.devices.push_back(read_device(cuda, ordinal));
  } catch (const LibraryError& error) {
    view.library.error = error.what();
  } catch (const CudaError& error) {
    view.library.init_result = error.result();
  }
  return view;
}

}  // namespace gpuvet
