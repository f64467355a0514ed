#include "harness/run/scopes.hpp"
#include "harness/model/adapter_roles.hpp"
#include "harness/model/topology.hpp"

namespace gpuvet {
namespace {

/// The circle method: each round pairs off all GPUs, or all but one.
std::vector<std::pair<std::size_t, std::size_t>> tournament(std::size_t players) {
  const std::size_t rounds = players - 1 + (players % 2);
  std::vector<std::pair<std::size_t, std::size_t>> pairs;
  for (std::size_t round = 0; round < rounds; ++round) {
    if (rounds < players) pairs.emplace_back(round, rounds);
    for (std::size_t step = 1; step <= rounds / 2; ++step) {
      pairs.emplace_back(std::minmax((round + step) % rounds, (round + rounds - step) % rounds));
    }
  }
  return pairs;
}

Assignment assignment_on(const std::vector<Gpu>& gpus) {
  Assignment assignment;
  for (const auto& gpu : gpus) assignment.add(gpu);
  return assignment;
}

}  // namespace

std::vector<Assignment> each_gpu(const Hardware& hardware) {
  return mapped(hardware.gpus, [](const Gpu& gpu) { return assignment_on({gpu}); });
}

std::vector<Assignment> each_gpu_pair(const Hardware& hardware) {
  const auto& gpus = hardware.gpus;
  if (why_no_peers(gpus)) return {};
  std::vector<Assignment> pairs;
  for (const auto& [low, high] : tournament(gpus.size())) {
    pairs.push_back(assignment_on({gpus[low], gpus[high]}));
    pairs.push_back(assignment_on({gpus[high], gpus[low]}));
  }
  return pairs;
}

std::vector<Assignment> each_adapter(const Hardware& hardware) {
  return mapped(adapters_serving(hardware.gpus, hardware.snapshot), [](const Adapter& adapter) {
    return Assignment{adapter.label(), {part_of_adapter(adapter)}};
  });
}

std::vector<Assignment> each_adapter_with_its_gpu(const Hardware& hardware) {
  return mapped(pairs_for_verbs(hardware.gpus, hardware.snapshot), [](const AdapterAndGpu& pair) {
    Assignment assignment{pair.adapter.label(), {part_of_adapter(pair.adapter)}};
    assignment.add(pair.gpu);
    return assignment;
  });
}

}  // namespace gpuvet
