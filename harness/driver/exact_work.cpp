#include "harness/driver/exact_work.hpp"

#include <bit>

namespace gpuvet {
namespace {

constexpr int most_launches = 8;

}  // namespace

std::uint64_t exact_answer(kernels::Arithmetic kind, std::uint64_t seed, std::uint64_t lane,
                           std::uint64_t steps) {
  std::uint64_t checksum = 0;
  for (std::uint64_t step = 0; step < steps; ++step) {
    const auto [a, b, c] = kernels::operands_of(kind, seed, (step * kernels::exact_lanes) + lane);
    std::uint64_t result = (a * b) - c;
    const auto whole = static_cast<std::int64_t>(result);
    if (kind == kernels::Arithmetic::fp32) result = std::bit_cast<std::uint32_t>(static_cast<float>(whole));
    if (kind == kernels::Arithmetic::fp64) result = std::bit_cast<std::uint64_t>(static_cast<double>(whole));
    checksum = kernels::fold(checksum, result);
  }
  return checksum;
}

std::map<int, kernels::SmTally> compute_on_every_sm(const Device& device, kernels::Arithmetic kind,
                                                    std::uint64_t seed, std::uint64_t steps) {
  std::vector<kernels::Wide> answers;
  for (std::uint64_t lane = 0; lane < kernels::exact_lanes; ++lane)
    answers.push_back({exact_answer(kind, seed, lane, steps), 0});
  std::vector<kernels::SmTally> tallies(kernels::most_multiprocessors);
  const DeviceBuffer known{device, std::span{answers}.size_bytes()};
  const DeviceBuffer counts{device, std::span{tallies}.size_bytes()};
  known.upload(std::as_bytes(std::span{answers}));
  counts.upload(std::as_bytes(std::span{tallies}));

  std::map<int, kernels::SmTally> by_id;
  for (int launch = 0; launch < most_launches && std::cmp_less(by_id.size(), device.multiprocessors());
       ++launch) {
    device.launch(
        kernels::ComputeExactly{kind, seed, steps, known.as<kernels::Wide>(), counts.as<kernels::SmTally>()});
    counts.download(std::as_writable_bytes(std::span{tallies}));
    for (int id = 0; const auto& tally : tallies) {
      if (tally.threads != 0) by_id[id] = tally;
      ++id;
    }
  }
  return by_id;
}

}  // namespace gpuvet
