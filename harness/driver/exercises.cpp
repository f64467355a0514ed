#include "harness/driver/exercises.hpp"

#include <fmt/format.h>

#include "harness/support/clock.hpp"
#include "kernels/arguments.hpp"

namespace gpuvet {
namespace {

using kernels::Wide;

void fill(const DeviceBuffer& buffer, std::uint64_t seed, std::uint64_t flip) {
  buffer.device().launch(kernels::FillPattern{buffer.as<Wide>(), buffer.size() / sizeof(Wide), seed, flip});
  buffer.device().synchronize();
}

}  // namespace

std::string Comparison::describe(std::string_view noun) const {
  if (untouched == count) return fmt::format("none of {} {}s arrived", count, noun);
  return fmt::format("{} of {} {}s wrong; {} {} is {:#x}, not {:#x}", mismatched, count, noun, noun,
                     first_index, actual, expected);
}

std::size_t share_of_free_memory(const Device& device, std::size_t divisor, std::size_t at_most) {
  return ((std::min(device.free_bytes() / divisor, at_most) / sizeof(Wide)) | 1U) * sizeof(Wide);
}

Comparison compute_and_check(const Device& device, std::uint64_t seed) {
  const DeviceBuffer buffer{device, share_of_free_memory(device, 128, std::size_t{8} << 20U)};
  std::vector<std::uint64_t> words(buffer.size() / sizeof(std::uint64_t));
  for (std::size_t i = 0; i < words.size(); ++i) words[i] = kernels::pattern_word(seed, i);

  buffer.upload(std::as_bytes(std::span{words}));
  device.launch(kernels::ScrambleWides{buffer.as<Wide>(), buffer.size() / sizeof(Wide)});
  buffer.download(std::as_writable_bytes(std::span{words}));

  Comparison comparison{.count = words.size()};
  for (std::size_t i = 0; i < words.size(); ++i) {
    comparison.compare(i, kernels::scramble(kernels::pattern_word(seed, i)), words[i]);
  }
  return comparison;
}

void fill_with_pattern(const DeviceBuffer& buffer, std::uint64_t seed) { fill(buffer, seed, 0); }
void fill_with_complement(const DeviceBuffer& buffer, std::uint64_t seed) { fill(buffer, seed, UINT64_MAX); }

Comparison verify_on_owner(const DeviceBuffer& buffer, std::uint64_t seed) {
  const DeviceBuffer result{buffer.device(), sizeof(kernels::Tally)};
  result.write(kernels::Tally{});
  buffer.device().launch(kernels::VerifyPattern{buffer.as<Wide>(), buffer.size() / sizeof(Wide), seed,
                                                result.as<kernels::Tally>()});
  const auto tally = result.read<kernels::Tally>();

  Comparison comparison{.count = buffer.size() / sizeof(std::uint64_t), .untouched = tally.complemented};
  comparison.mismatched = tally.checked == comparison.count ? tally.mismatched : comparison.count;
  if (comparison.mismatched != 0) {
    comparison.first_index = tally.first_mismatch < comparison.count ? tally.first_mismatch : 0;
    comparison.expected = kernels::pattern_word(seed, comparison.first_index);
    comparison.actual = buffer.read<std::uint64_t>(comparison.first_index);
  }
  return comparison;
}

void start_spinning(const DeviceBuffer& flag, double seconds) {
  const Device& device = flag.device();
  std::uint64_t started_at = UINT64_MAX;
  flag.write(started_at);
  device.launch(kernels::Spin{flag.as<std::uint64_t>(), static_cast<std::uint64_t>(seconds * 1e9)});
  // This copy runs on the default stream, beside the kernel. The caller's parent keeps the deadline.
  poll_until(Deadline::max(), [&] {
    require(device.current().copy_to_host_now(&started_at, flag.address(), sizeof started_at),
            "cuMemcpyDtoH");
    return started_at != UINT64_MAX;
  });
}

}  // namespace gpuvet
