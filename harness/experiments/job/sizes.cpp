#include "harness/experiments/job/sizes.hpp"

#include <ranges>

#include "harness/base/ranges.hpp"
#include "harness/experiments/stopwatch.hpp"
#include "harness/model/figures.hpp"
#include "harness/model/topology.hpp"

namespace gpuvet {
namespace {

std::size_t smallest_memory(const Snapshot& host) {
  std::size_t bytes = SIZE_MAX;
  for (const auto& device : host.cuda.devices) bytes = std::min(bytes, device.total_bytes);
  return bytes;
}

}  // namespace

JobSpec job_over(const std::vector<Gpu>& gpus, const Snapshot& host) {
  return {.gpus = gpus,
          .large_count = std::min(std::size_t{8} << 20U, smallest_memory(host) / 512),
          .runs_per_lap = Stopwatch::runs_for(smallest_memory(host))};
}

std::vector<Trial> trials_over(const std::vector<Gpu>& gpus, const Snapshot& host) {
  constexpr std::size_t sizes_tried = 5;
  auto largest = smallest_memory(host) / 32;
  if (!is_all_nvlink(gpus, host)) largest = std::min(largest, std::size_t{256} << 20U);
  const auto sizes = filtered(message_sizes, [&](std::uint64_t bytes) { return bytes <= largest; });
  std::vector<Trial> trials;
  for (const Collective collective : all_collectives) {
    for (const auto bytes : sizes | std::views::drop(sizes.size() - std::min(sizes.size(), sizes_tried)))
      trials.push_back({collective, bytes});
  }
  return trials;
}

}  // namespace gpuvet
