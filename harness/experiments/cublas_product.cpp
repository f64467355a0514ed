// cuBLAS is no part of the toolchain, so its four functions are spelled out.
#include "harness/experiments/cublas_product.hpp"

#include <bit>
#include <cmath>
#include <numeric>

#include "harness/base/ranges.hpp"
#include "harness/experiments/exact_work.hpp"
#include "harness/platform/nvidia/python_libraries.hpp"
#include "kernels/product.hpp"

namespace gpuvet {
namespace {

/// The size of the published figures.
constexpr unsigned largest_side = 8192;
static_assert(largest_side * kernels::largest_operand * kernels::largest_operand < (1U << 23U),
              "no sum may be rounded");

void require_of_cublas(int status, const std::string& call) {
  if (status != 0) throw LibraryError{call + " gave cuBLAS status " + std::to_string(status)};
}

std::vector<std::string> cublas_candidates() {
  std::vector<std::string> names{"libcublas.so.12", "libcublas.so.13"};
  append(names, python_copies_of("nvidia/cublas/lib/libcublas.so.12"));
  append(names, python_copies_of("nvidia/cu13/lib/libcublas.so.13"));
  append(names, {"/usr/local/cuda/lib64/libcublas.so.12", "/usr/local/cuda/lib64/libcublas.so.13"});
  return names;
}

using Vectors = std::vector<std::vector<int>>;

/// All terms are odd, but for the first of a left vector. Every sum is then odd, so none is 0, whose sign
/// could differ.
Vectors distinct_vectors(std::size_t count, std::size_t length, std::uint64_t seed, int first_term) {
  Vectors vectors(count, std::vector<int>(length));
  for (std::uint64_t index = 0; auto& vector : vectors) {
    for (int& term : vector) term = whole_operand(seed, index++) | 1;
    vector.front() = first_term;
  }
  return vectors;
}

void upload_repeated(const Vectors& vectors, const DeviceBuffer& matrix) {
  std::vector<std::uint16_t> period;
  for (const auto& vector : vectors) append(period, mapped(vector, fp16_bits));
  std::vector<std::uint16_t> elements;
  while (elements.size() * sizeof(std::uint16_t) < matrix.size()) append(elements, period);
  matrix.upload(std::as_bytes(std::span{elements}).first(matrix.size()));
}

}  // namespace

// A library that is newer than the driver loads but does not start, and an older one may be there too.
CublasProduct::Started CublasProduct::start_cublas(const Device& device) {
  std::string trouble;
  for (const auto& name : cublas_candidates()) {
    try {
      const Library file{name};
      Started started{file, file.required<int (*)(void*)>("cublasDestroy_v2")};
      static_cast<void>(device.current());
      require_of_cublas(file.required<int (*)(void**)>("cublasCreate_v2")(&started.handle), "cublasCreate");
      require_of_cublas(
          file.required<int (*)(void*, CUstream)>("cublasSetStream_v2")(started.handle, device.stream()),
          "cublasSetStream");
      return started;
    } catch (const LibraryError& error) {
      if (trouble.empty() && !is_absent(name, error.what())) trouble = name + ": " + error.what();
    }
  }
  throw LibraryError{trouble.empty() ? "no cuBLAS was found" : trouble};
}

CublasProduct::CublasProduct(const Device& device, std::uint64_t seed)
    : side_{static_cast<int>(std::min(
          largest_side, std::bit_floor(static_cast<unsigned>(std::sqrt(device.total_bytes() / 256)))))},
      left_{device, sizeof(std::uint16_t) * static_cast<std::size_t>(side_ * side_)},
      right_{device, left_.size()},
      product_{device, 2 * left_.size()},
      answers_{device, sizeof(float) * kernels::distinct_rows * kernels::distinct_columns},
      tally_{device, sizeof(kernels::Tally)},
      library_{start_cublas(device)} {
  const auto length = static_cast<std::size_t>(side_);
  const auto rows = distinct_vectors(kernels::distinct_rows, length, seed, 2);
  const auto columns = distinct_vectors(kernels::distinct_columns, length, ~seed, 1);
  upload_repeated(rows, left_);
  upload_repeated(columns, right_);
  std::vector<float> answers;
  for (const auto& column : columns) {
    for (const auto& row : rows)
      answers.push_back(static_cast<float>(std::inner_product(row.begin(), row.end(), column.begin(), 0)));
  }
  answers_.upload(std::as_bytes(std::span{answers}));
  tally_.write(kernels::Tally{});
}

Workload CublasProduct::work() const {
  using Gemm = int (*)(void*, int, int, int, int, int, const void*, const void*, int, int, const void*, int,
                       int, const void*, void*, int, int, int, int);
  const auto queue = [this, gemm = library_.file.required<Gemm>("cublasGemmEx")] {
    constexpr int plain = 0;
    constexpr int transposed = 1;
    constexpr int fp32 = 0;
    constexpr int fp16 = 2;
    constexpr int sum_in_fp32 = 68;
    constexpr int any_algorithm = -1;
    const float one = 1;
    const float none = 0;
    static_cast<void>(left_.device().current());
    require_of_cublas(gemm(library_.handle, transposed, plain, side_, side_, side_, &one, left_.as<void>(),
                           fp16, side_, right_.as<void>(), fp16, side_, &none, product_.as<void>(), fp32,
                           side_, sum_in_fp32, any_algorithm),
                      "cublasGemmEx");
  };
  return {&left_.device(), queue, 2 * std::pow(side_, 3) / 1e12};
}

Workload CublasProduct::checked_work() {
  auto checked = work();
  checked.queue = [this, multiply = checked.queue] {
    multiply();
    const auto wides_per_column = static_cast<std::uint32_t>(side_) / kernels::floats_per_wide;
    product_.device().launch(kernels::CheckProduct{
        product_.as<kernels::Wide>(), answers_.as<kernels::Wide>(),
        static_cast<std::uint32_t>(std::countr_zero(wides_per_column)), tally_.as<kernels::Tally>()});
    ++products_checked_;
  };
  return checked;
}

Comparison CublasProduct::result() const {
  return comparison_of(tally_.read<kernels::Tally>(),
                       products_checked_ * product_.size() / sizeof(std::uint64_t));
}

}  // namespace gpuvet
