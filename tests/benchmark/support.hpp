#pragma once

#include <benchmark/benchmark.h>

#include "harness/base/process/child.hpp"
#include "harness/base/process/proc.hpp"
#include "harness/base/text.hpp"

namespace gpuvet {

inline bool any_benchmark_failed = false;

/// Google Benchmark alone would exit 0.
inline void fail_benchmark(benchmark::State& state, const std::string& why) {
  any_benchmark_failed = true;
  // NOLINTNEXTLINE(readability-redundant-string-cstr): Google Benchmark 1.7 takes no std::string.
  state.SkipWithError(why.c_str());
}

/// Waits for a process to end, and gives the most memory that it was seen to have.
inline double await_peak_mebibytes(Child& child) {
  int kibibytes = 0;
  while (!child.exit_status()) {
    const auto peak =
        value_after(read_file(proc_folder(child.pid()) / "status").value_or(""), "VmHWM:").value_or("");
    kibibytes = std::max(kibibytes, parse_integer<int>(split(peak, ' ').front()).value_or(0));
    Child::wait_for_news({&child});
  }
  return kibibytes / 1024.0;
}

}  // namespace gpuvet
