// Copies to be timed. Each target starts as the complement of its source, and is checked afterwards.
#pragma once

#include "harness/experiments/exercises.hpp"
#include "harness/experiments/stopwatch.hpp"

namespace gpuvet {

/// By the copy engine, within one GPU or to a peer.
class DeviceCopy {
 public:
  /// Within one GPU, over far more than its caches hold. Each byte counts twice: read and written.
  DeviceCopy(const Device& device, std::uint64_t seed);
  /// The two must have access to each other.
  DeviceCopy(const Device& from, const Device& to, bool over_pcie, std::uint64_t seed);

  [[nodiscard]] Workload work() const;
  [[nodiscard]] Comparison verify() const { return verify_on_owner(target_, seed_); }
  void clear_target() const { fill_with_complement(target_, seed_); }
  [[nodiscard]] const DeviceBuffer& target() const { return target_; }

 private:
  DeviceCopy(const Device& from, const Device& to, std::uint64_t seed, std::size_t divisor,
             std::size_t at_most);

  std::uint64_t seed_;
  DeviceBuffer source_;
  DeviceBuffer target_;
};

/// Between pinned host memory and a GPU.
class HostCopy {
 public:
  enum class Direction : std::uint8_t { to_device, to_host };

  HostCopy(const Device& device, Direction direction, std::uint64_t seed);

  [[nodiscard]] Workload work() const;
  [[nodiscard]] Comparison verify() const;

 private:
  Direction direction_;
  std::uint64_t seed_;
  DeviceBuffer on_device_;
  PinnedBuffer on_host_;
};

}  // namespace gpuvet
