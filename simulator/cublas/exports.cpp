// The one matrix product of cuBLAS that gpuvet asks for. It is really computed, on the host.
#include <cuda.h>
#include <library_types.h>

#include <bit>
#include <functional>
#include <memory>
#include <numeric>
#include <vector>

#include "simulator/cuda/clock.hpp"
#include "simulator/node/rates.hpp"
#include "simulator/node/state.hpp"

#define GPUVET_CUBLAS_EXPORT extern "C" __attribute__((visibility("default"))) int

namespace gpuvet::simulator {
namespace {

constexpr int not_initialised = 1;
constexpr int invalid_value = 7;
constexpr int sum_in_fp32 = 68;
/// How much faster than gpuvet's kernel it is.
constexpr double cublas_lead = 1.25;

struct CublasHandle {
  int position = 0;
  CUstream stream = nullptr;
  int products = 0;
};

bool is_allocated(const void* matrix, std::size_t bytes) {
  CUdeviceptr start = 0;
  std::size_t size = 0;
  return cuMemGetAddressRange(&start, &size, reinterpret_cast<CUdeviceptr>(matrix)) == CUDA_SUCCESS &&
         size >= bytes;
}

/// Subnormal numbers and infinities do not occur.
std::vector<float> floats_of(const void* halves, std::size_t count) {
  std::vector<float> floats(count);
  for (const auto* half = static_cast<const std::uint16_t*>(halves); float& value : floats) {
    const std::uint32_t bits = *half++;
    value = std::bit_cast<float>(((bits & 0x8000U) << 16U) | ((bits & 0x7fffU) << 13U)) * 0x1p112F;
  }
  return floats;
}

void multiply(const void* left, const void* right, float* product, std::size_t side, float scale) {
  const auto rows = floats_of(left, side * side);
  const auto columns = floats_of(right, side * side);
  for (const float* column = columns.data(); column != columns.data() + columns.size(); column += side) {
    for (const float* row = rows.data(); row != rows.data() + rows.size(); row += side)
      *product++ = scale * std::transform_reduce(row, row + side, column, 0.0F);
  }
}

}  // namespace

GPUVET_CUBLAS_EXPORT cublasCreate_v2(void** handle) {
  const int position = gpuvet_current_gpu();
  if (position < 0 || attached_state()->behaves("cublas", "unusable")) return not_initialised;
  *handle = new CublasHandle{position};
  return 0;
}

GPUVET_CUBLAS_EXPORT cublasDestroy_v2(void* handle) {
  delete static_cast<CublasHandle*>(handle);
  return 0;
}

GPUVET_CUBLAS_EXPORT cublasSetStream_v2(void* handle, CUstream stream) {
  static_cast<CublasHandle*>(handle)->stream = stream;
  return 0;
}

GPUVET_CUBLAS_EXPORT cublasGemmEx(void* handle, int left_order, int right_order, int m, int n, int k,
                                  const void* alpha, const void* left, cudaDataType left_type, int left_step,
                                  const void* right, cudaDataType right_type, int right_step,
                                  const void* beta, void* product, cudaDataType product_type,
                                  int product_step, int arithmetic, int /*algorithm*/) {
  const auto side = static_cast<std::size_t>(m);
  const bool is_square = n == m && k == m && left_step == m && right_step == m && product_step == m;
  const bool has_known_types = left_type == CUDA_R_16F && right_type == CUDA_R_16F &&
                               product_type == CUDA_R_32F && arithmetic == sum_in_fp32;
  if (!is_square || !has_known_types || left_order != 1 || right_order != 0 ||
      *static_cast<const float*>(beta) != 0 || !is_allocated(left, 2 * side * side) ||
      !is_allocated(right, 2 * side * side) || !is_allocated(product, 4 * side * side))
    return invalid_value;

  auto& own = *static_cast<CublasHandle*>(handle);
  const State& state = *attached_state();
  // Like a fault that only heat brings out, it spares the first product.
  const bool is_wrong = own.products++ > 0 && state.has(FaultKind::product_wrong, {own.position});
  const double rate =
      cublas_lead * state.multiprocessors * tensor_rate_per_sm * state.tensor_factor(own.position);
  using Work = std::function<void()>;
  auto* work = new Work{[=, scale = *static_cast<const float*>(alpha), sums = static_cast<float*>(product)] {
    multiply(left, right, sums, side, scale);
    if (is_wrong) ++sums[side * side / 3];
    gpuvet_spend_stream_time(2.0 * m * n * k / rate);
  }};
  return cuLaunchHostFunc(
      own.stream, [](void* queued) { (*std::unique_ptr<Work>{static_cast<Work*>(queued)})(); }, work);
}

}  // namespace gpuvet::simulator
