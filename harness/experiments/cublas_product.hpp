// A sustained load from cuBLAS whose results are checked.
#pragma once

#include "harness/experiments/exercises.hpp"
#include "harness/experiments/stopwatch.hpp"
#include "harness/model/comparison.hpp"

namespace gpuvet {

/// A large FP16 matrix product by cuBLAS, summed in FP32. It uses each architecture's own tensor
/// instructions, and its memory too, so it draws more power than our kernel. The operands are whole numbers,
/// so the result is exact.
class CublasProduct {
 public:
  /// Throws LibraryError if no cuBLAS is found that starts. gpuvet ships none.
  CublasProduct(const Device& device, std::uint64_t seed);
  CublasProduct(const CublasProduct&) = delete;
  CublasProduct& operator=(const CublasProduct&) = delete;
  ~CublasProduct() { library_.destroy(library_.handle); }

  [[nodiscard]] const std::string& library_path() const { return library_.file.path(); }

  /// The product alone: the yardstick for our own tensor kernel. Queueing it throws LibraryError if cuBLAS
  /// refuses.
  [[nodiscard]] Workload work() const;
  /// The product, and then a check of every element.
  [[nodiscard]] Workload checked_work();
  /// Of all checked products so far, in words of two elements. This waits for the GPU.
  [[nodiscard]] Comparison result() const;

 private:
  struct Started {
    Library file;
    int (*destroy)(void*);
    void* handle = nullptr;
  };
  static Started start_cublas(const Device& device);

  int side_;
  DeviceBuffer left_;
  DeviceBuffer right_;
  DeviceBuffer product_;
  DeviceBuffer answers_;
  DeviceBuffer tally_;
  Started library_;
  std::uint64_t products_checked_ = 0;
};

}  // namespace gpuvet
