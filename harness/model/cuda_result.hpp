// The result codes of the CUDA driver and of NVML that gpuvet tells apart, with NVIDIA's numbers.
#pragma once
#include <string>

namespace gpuvet {

namespace cuda_result {
inline constexpr int out_of_memory = 2;
inline constexpr int stub_library = 34;
inline constexpr int device_unavailable = 46;
inline constexpr int no_device = 100;
inline constexpr int invalid_device = 101;
inline constexpr int ecc_uncorrectable = 214;
inline constexpr int nvlink_uncorrectable = 220;
inline constexpr int launch_timeout = 702;
inline constexpr int system_not_ready = 802;
inline constexpr int driver_mismatch = 803;
inline constexpr int compatibility_not_supported = 804;
inline constexpr int unknown = 999;
}  // namespace cuda_result

namespace nvml_result {
inline constexpr int driver_not_loaded = 9;
inline constexpr int version_mismatch = 18;
}  // namespace nvml_result

/// "CUDA error 100 (no device)".
std::string describe_cuda_result(int result);

}  // namespace gpuvet
