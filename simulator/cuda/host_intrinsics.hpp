// Host equivalents of kernels/intrinsics.cuh. A launch runs its threads one after another.
#pragma once

#include <algorithm>
#include <bit>
#include <chrono>
#include <thread>
#include <utility>

#include "kernels/arguments.hpp"

#define GPUVET_KERNEL inline void

namespace gpuvet::kernels {

/// Where a kernel's accesses go, so that they can be checked and spoiled.
class HostMemory {
 public:
  virtual ~HostMemory() = default;
  virtual Wide load(const Wide* address) = 0;
  virtual void store(Wide* address, Wide value) = 0;
  virtual void check(const std::uint64_t* address) = 0;
};

struct HostThread {
  std::uint64_t index;
  std::uint64_t count;
  HostMemory* memory;
  std::uint64_t sm;
  /// Its SM gets the lowest bit of each multiply-add wrong.
  bool miscomputes;
};
// Read on every access, which the default model would make a call into the loader.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local HostThread host_thread{};

inline std::uint64_t thread_index() { return host_thread.index; }
inline std::uint64_t thread_count() { return host_thread.count; }

inline Wide load(const Wide* address) { return host_thread.memory->load(address); }
inline void store(Wide* address, Wide value) { host_thread.memory->store(address, value); }

inline std::uint64_t sm_id() { return host_thread.sm; }

inline std::uint64_t as_computed(std::uint64_t bits) { return bits ^ (host_thread.miscomputes ? 1U : 0U); }
inline std::uint64_t multiply_add(std::uint64_t a, std::uint64_t b, std::uint64_t c) {
  return as_computed((a * b) + c);
}
// The kernels' products are exact, so rounding twice changes nothing.
inline std::uint64_t multiply_add(float a, float b, float c) {
  return as_computed(std::bit_cast<std::uint32_t>((a * b) + c));
}
inline std::uint64_t multiply_add(double a, double b, double c) {
  return as_computed(std::bit_cast<std::uint64_t>((a * b) + c));
}

inline std::uint64_t atomic_add(std::uint64_t* address, std::uint64_t value) {
  host_thread.memory->check(address);
  return std::exchange(*address, *address + value);
}
inline std::uint64_t atomic_min(std::uint64_t* address, std::uint64_t value) {
  host_thread.memory->check(address);
  return std::exchange(*address, std::min(*address, value));
}

inline std::uint64_t clock_nanoseconds() {
  return static_cast<std::uint64_t>(
      std::chrono::nanoseconds{std::chrono::steady_clock::now().time_since_epoch()}.count());
}
inline void doze() { std::this_thread::sleep_for(std::chrono::milliseconds{5}); }

}  // namespace gpuvet::kernels
