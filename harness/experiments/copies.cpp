#include "harness/experiments/copies.hpp"

namespace gpuvet {
namespace {

constexpr std::size_t bytes_within_device = std::size_t{2} << 30U;
/// nvbandwidth's size. PCIe is so much slower that less keeps a copy's fixed cost as small.
constexpr std::size_t bytes_over_nvlink = std::size_t{512} << 20U;
constexpr std::size_t bytes_over_pcie = std::size_t{128} << 20U;

}  // namespace

DeviceCopy::DeviceCopy(const Device& device, std::uint64_t seed)
    : DeviceCopy{device, device, seed, 32, bytes_within_device} {}

DeviceCopy::DeviceCopy(const Device& from, const Device& to, bool over_pcie, std::uint64_t seed)
    : DeviceCopy{from, to, seed, 128, over_pcie ? bytes_over_pcie / 2 : bytes_over_nvlink} {}

DeviceCopy::DeviceCopy(const Device& from, const Device& to, std::uint64_t seed, std::size_t divisor,
                       std::size_t at_most)
    : seed_{seed},
      source_{from, std::min(share_of_free_memory(from, divisor, at_most),
                             share_of_free_memory(to, divisor, at_most))},
      target_{to, source_.size()} {
  fill_with_pattern(source_, seed);
  clear_target();
}

Workload DeviceCopy::work() const {
  const double passes = &source_.device() == &target_.device() ? 2 : 1;
  return {&source_.device(), [this] { source_.copy_to(target_); },
          passes * static_cast<double>(source_.size()) / 1e9};
}

HostCopy::HostCopy(const Device& device, Direction direction, std::uint64_t seed)
    : direction_{direction},
      seed_{seed},
      on_device_{device, share_of_free_memory(device, 64, bytes_over_pcie)},
      on_host_{device, on_device_.size()} {
  const bool uploads = direction == Direction::to_device;
  (uploads ? fill_with_complement : fill_with_pattern)(on_device_, seed);
  for (std::uint64_t index = 0; auto& word : on_host_.words())
    word = kernels::pattern_word(seed, index++) ^ (uploads ? 0 : UINT64_MAX);
}

Workload HostCopy::work() const {
  const auto queue = [this] {
    const auto bytes = std::as_writable_bytes(on_host_.words());
    direction_ == Direction::to_device ? on_device_.queue_upload(bytes) : on_device_.queue_download(bytes);
  };
  return {&on_device_.device(), queue, static_cast<double>(on_device_.size()) / 1e9};
}

Comparison HostCopy::verify() const {
  if (direction_ == Direction::to_device) return verify_on_owner(on_device_, seed_);
  Comparison comparison{.count = on_host_.words().size()};
  for (std::uint64_t index = 0; const auto word : on_host_.words()) {
    comparison.compare(index, kernels::pattern_word(seed_, index), word);
    ++index;
  }
  return comparison;
}

}  // namespace gpuvet
