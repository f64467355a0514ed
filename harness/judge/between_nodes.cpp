#include "harness/judge/between_nodes.hpp"

#include <fmt/ranges.h>

#include "harness/base/hostlist.hpp"
#include "harness/base/text.hpp"
#include "harness/judge/floors.hpp"
#include "harness/judge/rdma.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/figures.hpp"
#include "harness/model/ownership.hpp"
#include "harness/model/thresholds.hpp"
#include "harness/model/topology.hpp"

namespace gpuvet {
namespace {}  // namespace

NodeBandwidth bandwidth_of(const std::vector<Gpu>& gpus, const Snapshot& node) {
  const auto pairs = pair_with_gpus(active_adapters_serving(gpus, node), gpus, node);
  NodeBandwidth bandwidth{.adapters = pairs_for_verbs(gpus, node).size()};
  bool is_direct = pairs.size() <= gpus.size();
  for (const auto& pair : pairs) {
    bandwidth.gbs += expected_rate_of(pair, pairs, node);
    is_direct = is_direct && gpudirect_between(pair.adapter, pair.gpu, node) != GpuDirect::not_here;
  }
  const auto* device = nvml_device_of(gpus.front(), node);
  const bool is_over_nvlink = device != nullptr && is_all_nvlink(gpus, node);
  if (gpus.size() > 1) {
    bandwidth.gbs =
        std::min(bandwidth.gbs, is_over_nvlink
                                    ? ring_gbs_per_nvlink * static_cast<double>(device->active_links().size())
                                    : ring_gbs_over_pcie);
  }
  bandwidth.least_share = is_direct && is_over_nvlink ? least_share_of_direct_ring : least_share_of_any_ring;
  if (device != nullptr && device->fabric && device->fabric->state == Fabric::completed)
    bandwidth.nvlink_domain = device->fabric->cluster;
  return bandwidth;
}

Measurement busbw_with_floor(double busbw, const std::string& transport, int ranks,
                             const std::vector<NodeBandwidth>& bandwidths, std::size_t bytes) {
  Measurement speed{.name = "busbw", .value = busbw, .unit = "GB/s", .conditions = {transport}};
  // The site's figure is for two nodes.
  const double required = std::ranges::min(mapped(bandwidths, &NodeBandwidth::required_gbs));
  if (required > 0 && bandwidths.size() <= 2) {
    speed.min = speed.expected = required;
    speed.judged_by = "site";
    return speed;
  }
  const auto weakest =
      std::ranges::min(bandwidths, {}, [](const NodeBandwidth& one) { return one.gbs * one.least_share; });
  if (ranks <= most_ranks_at_full_speed) return with_floor(speed, weakest.gbs, weakest.least_share);
  // A ring has a step for each rank. With thousands of them, the steps take longer than the data.
  const double waiting =
      bytes == 0 ? 0 : ranks * most_seconds_per_ring_step * weakest.gbs * 1e9 / static_cast<double>(bytes);
  return with_floor(speed, weakest.gbs, 1 / ((1 / least_share_of_any_ring) + waiting));
}

std::size_t furthest_from_first(const std::vector<std::string>& addresses) {
  const auto first = split(addresses.front(), '.');
  std::size_t furthest = 1;
  auto fewest_shared = std::ssize(first);
  for (std::size_t place = 1; place < addresses.size(); ++place) {
    const auto shared = std::ranges::mismatch(first, split(addresses[place], '.')).in1 - first.begin();
    if (shared > fewest_shared) continue;
    fewest_shared = shared;
    furthest = place;
  }
  return furthest;
}

Judgement judge_slow_nodes(const Measurement& busbw, const std::vector<Rail>& rails,
                           const std::vector<std::string>& nodes) {
  Judgement verdict;
  const auto summary =
      fmt::format("the all-reduce over {} reached {}, where {} at least {}", compress_hostlist(nodes),
                  describe_rate(busbw.value, "GB/s"),
                  busbw.judged_by == "site" ? "the site file asks for" : "the adapters should give",
                  describe_rate(*busbw.min, "GB/s"));
  const double best = rails.empty() ? 0 : std::ranges::max(mapped(rails, &Rail::busbw));
  // One job cannot tell which end of a path is at fault, so these findings drain no node.
  for (const auto& rail : rails) {
    verdict.measure(
        {.name = "adapter_busbw", .value = rail.busbw, .unit = "GB/s", .conditions = {rail.adapter.label()}});
    if (rail.busbw == 0 || rail.busbw >= least_share_of_best_rail * best) continue;
    auto slow = finding(codes::performance_adapter_bandwidth,
                        "{}. Through {} alone it reached {}, and through other adapters {}", summary,
                        fmt::join(rail.ends, " and "), describe_rate(rail.busbw, "GB/s"),
                        describe_rate(best, "GB/s"));
    slow.advising(Action::fix_config,
                  "Check the cables of those adapters. `gpuvet accept --pairs` with a third node tells which "
                  "one is at fault.");
    verdict.fail(on_adapter(slow, rail.adapter));
  }
  if (verdict.has_problem()) return verdict;
  return verdict.fail(
      finding(codes::performance_nccl_bandwidth,
              summary + (best > 0 ? ". No adapter is slower than the others" : ""))
          .advising(
              Action::fix_config,
              "Check the switches between the nodes, and whether other jobs load them. Run `gpuvet run` on "
              "each node, as root, to check its adapters, ACS and the IOMMU."));
}

}  // namespace gpuvet
