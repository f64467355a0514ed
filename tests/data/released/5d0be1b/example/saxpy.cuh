#pragma once

#include <gpuvet/kernel.hpp>

struct Saxpy {
  float a;
  const float* x;
  float* y;
  std::size_t size;
};

GPUVET_SITE_KERNEL(Saxpy) {
  for (auto i = thread.index; i < args.size; i += thread.count)
    args.y[i] = thread.multiply_add(args.a, args.x[i], args.y[i]);
}
