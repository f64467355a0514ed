// Everything GPU-specific that the kernels use. A host build declares its own equivalents first.
#pragma once

#include "kernels/arguments.hpp"

#ifdef __CUDACC__

#define GPUVET_KERNEL extern "C" __global__ void

namespace gpuvet::kernels {

__device__ inline std::uint64_t thread_index() {
  return std::uint64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}
__device__ inline std::uint64_t thread_count() { return std::uint64_t{gridDim.x} * blockDim.x; }

__device__ inline Wide load(const Wide* address) {
  const ulonglong2 value = *reinterpret_cast<const ulonglong2*>(address);
  return {value.x, value.y};
}
__device__ inline void store(Wide* address, Wide value) {
  *reinterpret_cast<ulonglong2*>(address) = make_ulonglong2(value.low, value.high);
}

/// These two return the value from before.
__device__ inline std::uint64_t atomic_add(std::uint64_t* address, std::uint64_t value) {
  return atomicAdd(reinterpret_cast<unsigned long long*>(address), value);
}
__device__ inline std::uint64_t atomic_min(std::uint64_t* address, std::uint64_t value) {
  return atomicMin(reinterpret_cast<unsigned long long*>(address), value);
}

__device__ inline std::uint64_t sm_id() {
  unsigned id;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(id));
  return id;
}

/// The bits of a * b + c, rounded once.
__device__ inline std::uint64_t multiply_add(std::uint64_t a, std::uint64_t b, std::uint64_t c) {
  return a * b + c;
}
__device__ inline std::uint64_t multiply_add(float a, float b, float c) {
  return __float_as_uint(__fmaf_rn(a, b, c));
}
__device__ inline std::uint64_t multiply_add(double a, double b, double c) {
  return static_cast<std::uint64_t>(__double_as_longlong(__fma_rn(a, b, c)));
}

__device__ inline std::uint64_t clock_nanoseconds() {
  std::uint64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}
__device__ inline void doze() { __nanosleep(1000); }

}  // namespace gpuvet::kernels

#endif
