#include "harness/cli/threshold_table.hpp"

#include <fmt/format.h>

#include "harness/base/ranges.hpp"
#include "harness/fabric/like_groups.hpp"
#include "harness/judge/corrected_errors.hpp"
#include "harness/model/figures.hpp"
#include "harness/model/network.hpp"
#include "harness/model/thresholds.hpp"
#include "harness/watch/stragglers.hpp"

namespace gpuvet {
namespace {

std::string as_percent(double share) { return describe_share(share, 1); }

std::vector<ThresholdRow> health_thresholds() {
  return {
      {"`health.rows`",
       fmt::format("More than {} rows are remapped, or more than {} pages are retired", most_remapped_rows,
                   most_retired_pages),
       "fails"},
      {"`health.clocks`, `compute.sustained`",
       fmt::format(
           "Under load the SM clock is below {} of its highest, and neither heat nor power holds it down",
           as_percent(least_share_of_highest_clock)),
       "fails; warns below " + as_percent(usual_share_of_highest_clock)},
      {"`health.clocks`, `compute.sustained`",
       fmt::format("The driver reports a software thermal slowdown while the GPU is below {} °C and its "
                   "memory below {} °C",
                   hot_gpu_celsius, hot_memory_celsius),
       "only warns"},
      {"`health.counters`",
       fmt::format("An NVLink has more than {:g} bad packets or replays in ten minutes",
                   most_bad_packets_in_ten_minutes),
       "fails; fewer warn"},
      {"`health.counters`",
       fmt::format("PCIe has more than one replay for each {:g} gigabits that its link can carry, over a "
                   "minute or more",
                   gigabits_for_each_pcie_replay),
       "fails"},
      {"`runtime.available`, the prolog, the epilog",
       fmt::format("More than {} or {}% of a GPU's memory is in use, and no known job holds it",
                   describe_size(most_bytes_of_idle_gpu), most_percent_of_idle_gpu),
       "the GPU is not idle"},
      {"`runtime.available`",
       fmt::format("More than {}% of a GPU's memory is in use, and no graphics process explains it",
                   most_percent_of_available_gpu),
       "inconclusive"},
  };
}

std::vector<ThresholdRow> compute_thresholds() {
  return {
      {"`memory.*`",
       fmt::format("The test gets less than {} of the free memory", as_percent(least_share_tested)),
       "inconclusive"},
      {"`memory.*`",
       fmt::format("The count of corrected errors rises in {} passes in a row",
                   passes_to_confirm_corrections),
       "fails"},
      {"`compute.unit_*`",
       fmt::format(
           "One SM is wrong at least {} times, and the odds that this is chance are at most 1 in {:.0f}",
           fewest_mismatches_to_fail, 1 / least_credible_chance),
       "fails; fewer mismatches warn"},
  };
}

std::vector<ThresholdRow> speed_thresholds() {
  const auto both_ways = speed("peer_copy_both_ways", 0);
  const auto unplaced = speed("host_to_device", 0, {.topology = on_any_numa_node});
  return {
      {"Any speed",
       fmt::format("It is below {} of the figure in gpuvet's own profile",
                   as_percent(least_share_of_published)),
       "fails; warns below " + as_percent(least_share)},
      {"Any speed",
       fmt::format("It is below {} of your own profile, of an identical GPU in the node, of the usual "
                   "identical node, or in a container of the host",
                   as_percent(least_share)),
       "fails"},
      {"`peer_copy_both_ways`",
       fmt::format("The same, below {}, since healthy pairs differ more",
                   as_percent(least_share_for(both_ways))),
       "fails"},
      {"Host copies on `any NUMA node`",
       fmt::format("The same, below {}, since the memory may be on the far socket",
                   as_percent(least_share_for(unplaced))),
       "fails"},
      {"`device_copy` without a profile",
       fmt::format("It is below {} of the memory's peak", as_percent(least_share_of_memory_peak)), "fails"},
      {"Host copies without a profile",
       fmt::format("They are below {} of the slowest PCIe port on the way to the CPU",
                   as_percent(least_share_of_pcie_peak)),
       "fails"},
      {"Host copies over NVLink-C2C without a profile",
       fmt::format("They are below {} of the link's peak, or {} on `any NUMA node`",
                   as_percent(least_share_of_c2c_peak), as_percent(least_share_of_c2c_peak_from_any_node)),
       "fails"},
      {"`--burn-in`",
       fmt::format(
           "For two rounds, a node's slowest GPU is below {} of an earlier round, or of identical nodes",
           as_percent(least_share_when_warm)),
       "fails; warns below " + as_percent(least_share)},
      {"`--burn-in`",
       fmt::format("A node's hottest GPU is {} °C or more above that of identical nodes",
                   most_degrees_above_identical_nodes),
       "warns"},
      {"`compare`", fmt::format("A speed is below {} of what it was", as_percent(least_share)),
       "a regression"},
      {"`history`",
       fmt::format("A speed has lost {} or more, over at least {} runs and {:g} weeks. Noise alone should "
                   "give that in under {} of histories",
                   as_percent(least_loss_for_drift), fewest_runs_for_drift, fewest_weeks_for_drift,
                   as_percent(chance_of_false_drift)),
       "declining"},
      {"`history`",
       fmt::format("The last {} runs are all {} or more below the earliest ones", runs_after_step,
                   as_percent(least_loss_for_step)),
       "declining"},
  };
}

/// Where healthy machines differ more, and what is compared with them.
std::vector<ThresholdRow> looser_speed_thresholds() {
  return {
      {"Tensor speeds at the power cap",
       fmt::format("A GPU does at least {} of an identical GPU's work for each clock cycle",
                   as_percent(least_share_per_clock)),
       "fails only below " + as_percent(least_share_at_power_cap)},
      {"`peer_copy_both_ways` over PCIe",
       fmt::format("It is below {} of the usual pair, since two GPUs may share one link",
                   as_percent(least_share_both_ways_over_pcie)),
       "fails"},
      {"Collectives over PCIe without a profile",
       fmt::format("One is below {} of the slowest link, divided by the number of ranks",
                   as_percent(least_share_of_pcie_peak_for_all_ranks)),
       "fails"},
      {"An all-reduce over PCIe without a profile",
       fmt::format("It is below {} of the slowest link on two ranks, or {} on more",
                   as_percent(usual_share_of_pcie_for_two_ranks),
                   as_percent(usual_share_of_pcie_for_more_ranks)),
       "warns"},
      {"PCIe in a virtual machine",
       fmt::format("A slow path has at least {} of the best path's speed, and {} of the expected speed",
                   as_percent(least_share_of_best_pcie_path), as_percent(least_share_of_expected_in_guest)),
       "only warns"},
      {"A fleet's report",
       fmt::format("A node is below {} of the fastest identical node",
                   as_percent(least_share - room_below_best_node)),
       "fails; warns below " + as_percent(least_share)},
      {"Any speed",
       fmt::format("It is more than {:g} times the profile's figure, which is then probably in another unit",
                   most_times_expected),
       "inconclusive"},
  };
}

std::vector<ThresholdRow> job_thresholds() {
  return {
      {"`nccl.between_nodes`, with NVLink, GPUDirect and no more adapters than GPUs",
       fmt::format("Up to {} ranks reach less than {} of the weakest node's adapters, counted up to {:g} "
                   "GB/s for each NVLink of a GPU",
                   most_ranks_at_full_speed, as_percent(least_share_of_direct_ring), ring_gbs_per_nvlink),
       "fails"},
      {"`nccl.between_nodes`, otherwise",
       fmt::format("The ranks reach less than {} of those adapters, counted up to {:g} GB/s where PCIe joins "
                   "the GPUs. Larger jobs are also allowed {:g} µs for each rank",
                   as_percent(least_share_of_any_ring), ring_gbs_over_pcie, most_seconds_per_ring_step * 1e6),
       "fails"},
      {"`nccl.between_nodes`, after a slow job",
       fmt::format("One adapter's path is below {} of the best path", as_percent(least_share_of_best_rail)),
       "names that path"},
      {"`--pairs`, `--fabric`",
       fmt::format("A group has less than {} of the speed of similar groups. Its latency counts only if it "
                   "is {:g} µs or more above theirs",
                   as_percent(least_share_of_like_groups), least_extra_latency),
       "its parts are tested apart"},
      {"`watch.stragglers`",
       fmt::format("In {} samples in a row, a GPU's clock is below {} of the median, or its use is {:g} "
                   "points below the median",
                   samples_for_straggler, as_percent(straggling_clock_share), straggling_use_gap),
       "warns"},
  };
}

std::vector<ThresholdRow> network_thresholds() {
  std::vector<ThresholdRow> rows{
      {"`host.memlock`", fmt::format("At most {} can be locked", describe_size(failing_memlock_bytes)),
       "fails; warns below " + describe_size(ample_memlock_bytes)},
      {"`network.ports`", fmt::format("An InfiniBand port is below {:g} Gb/s", least_infiniband_gbps),
       "fails"},
      {"`network.verbs`",
       fmt::format("An adapter writes at less than {} of what its port and its PCIe links carry, or {} with "
                   "host memory",
                   as_percent(least_share_with_gpu_memory), as_percent(least_share_with_host_memory)),
       "fails"},
  };
  for (const auto& counter : port_counters) {
    const double allowed = counter.most_per_hour * shortest_counting_seconds / 3600;
    const auto growth = allowed > 0 ? fmt::format(" by more than {:g} in {:g} minutes", allowed,
                                                  shortest_counting_seconds / 60)
                                    : "";
    rows.push_back({"`network.after_run`", fmt::format("`{}` grows{}", counter.name, growth),
                    counter.severity == Severity::error ? "fails" : "warns"});
  }
  return rows;
}

}  // namespace

std::vector<ThresholdRow> threshold_rows() {
  auto rows = health_thresholds();
  append(rows, compute_thresholds());
  append(rows, speed_thresholds());
  append(rows, looser_speed_thresholds());
  append(rows, network_thresholds());
  append(rows, job_thresholds());
  return rows;
}

}  // namespace gpuvet
