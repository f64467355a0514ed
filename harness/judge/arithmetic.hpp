// Verdicts on the answers that a GPU's SMs gave.
#pragma once

#include <map>

#include "harness/judge/judgement.hpp"
#include "harness/model/comparison.hpp"
#include "harness/model/load.hpp"

namespace gpuvet {

struct SmAnswers {
  /// "FP64", "tensor-core".
  std::string kind;
  TalliesBySm tallies;
  int multiprocessors = 0;
  std::uint64_t seed = 0;
  /// Whether the kernel is known to give right answers on a sound GPU of this model.
  bool is_proven = true;
};

/// An SM that is wrong where others are right always fails. If all are wrong, it takes a proven kernel.
Judgement judge_sms(const Gpu& gpu, const SmAnswers& answers);

Judgement judge_kernel_result(const Gpu& gpu, const Comparison& result);
Judgement judge_cublas_products(const Gpu& gpu, const Comparison& result, std::uint64_t seed);

}  // namespace gpuvet
