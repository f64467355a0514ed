#include "harness/judge/rdma.hpp"

#include <fmt/ranges.h>

#include "harness/base/text.hpp"
#include "harness/judge/floors.hpp"
#include "harness/judge/memlock.hpp"
#include "harness/judge/pcie_isolation.hpp"
#include "harness/judge/ports.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/figures.hpp"
#include "harness/model/modes.hpp"
#include "harness/model/ownership.hpp"
#include "harness/model/pci_tree.hpp"
#include "harness/model/runtimes.hpp"
#include "harness/model/thresholds.hpp"

namespace gpuvet {
namespace {

/// Slingshot has no verbs.
std::vector<Adapter> verbs_adapters(const std::vector<Gpu>& gpus, const Snapshot& node) {
  return filtered(active_adapters_serving(gpus, node),
                  [](const Adapter& adapter) { return adapter.link_layer != link_layers::slingshot; });
}

std::vector<Adapter> not_listed_by(const VerbsView& verbs, const std::vector<Adapter>& adapters) {
  return filtered(adapters, [&](const Adapter& adapter) {
    return !has(verbs.devices, adapter.name) || has(verbs.without_device_file, adapter.name);
  });
}

const char* const rdma_packages =
    "libibverbs1 and ibverbs-providers on Debian and Ubuntu, or libibverbs on Red Hat";

/// Says which of the three parts is missing: the library, the device files or the provider.
Finding why_not_listed(const FindingType& type, const std::vector<Adapter>& missing, const VerbsView& verbs,
                       const RuntimeFacts* runtime) {
  const bool is_in_container = runtime != nullptr;
  const auto labels = adapter_labels(missing);
  const char* place = is_in_container ? " in the image" : "";
  if (!verbs.error.empty()) {
    return finding(type, "{} cannot be used, since libibverbs does not load: {}", labels, verbs.error)
        .advising(Action::fix_config,
                  fmt::format("Install rdma-core's libraries{}: {}.", place, rdma_packages));
  }
  if (has(verbs.without_device_file, missing.front().name)) {
    return finding(type, "{} cannot be used, since the device files under /dev/infiniband cannot be opened",
                   labels)
        .advising(
            Action::fix_config,
            is_in_container
                ? runtime->bind_adapters
                : "Run `modprobe ib_uverbs`. Check the files' permissions and the job's device cgroup.");
  }
  return finding(type, "libibverbs does not list {}; it finds no provider for the adapter", labels)
      .advising(
          Action::fix_config,
          fmt::format("Install rdma-core's providers{}: {}. Check that /etc/libibverbs.d names the adapter's "
                      "driver, and that the host has loaded ib_uverbs.",
                      place, rdma_packages));
}

Finding finding_for_transfer(const RdmaTransfer& transfer, const Adapter& adapter, const Snapshot& node) {
  using enum RdmaTransfer::Trouble;
  const auto& limit = node.host.memlock;
  if (transfer.trouble == none)
    return on_adapter(finding(codes::network_corruption, "data that {} wrote arrived wrong: {}",
                              adapter.label(), transfer.words.describe("word")),
                      adapter);
  if (transfer.trouble == silence)
    return on_adapter(finding(codes::network_adapter_hang, "{}: {}", adapter.label(), transfer.error_text),
                      adapter);
  if (transfer.error_number == ENOMEM && limit && limit->soft && !limit->is_exempt)
    return memlock_finding(node);
  auto found =
      finding(codes::network_no_rdma, "{} cannot write to itself: {}", adapter.label(), transfer.error_text);
  return on_adapter(
      found.advising(Action::fix_config,
                     "Read `dmesg`, and try `ib_write_bw` on this adapter. A RoCE port needs an IP "
                     "address, and an InfiniBand port must be a full member of its partition."),
      adapter);
}

/// Host memory went well, so the adapter is sound.
Finding blame_gpudirect(const RdmaTransfer& transfer, const AdapterAndGpu& pair) {
  const auto between = fmt::format("between {} and the memory of {}", pair.adapter.label(), pair.gpu.label);
  if (transfer.trouble == RdmaTransfer::Trouble::none) {
    return on_adapter(
        finding(codes::network_corruption, "data arrived wrong {}, but right with host memory: {}", between,
                transfer.words.describe("word"))
            .advising(Action::repair,
                      "Drain the node. Check that ACS and the IOMMU's translation are off. If they are, "
                      "have the PCIe switch between the two serviced."),
        pair.adapter);
  }
  return on_adapter(finding(codes::network_gpudirect_off, "GPUDirect fails {}, but host memory works: {}",
                            between, transfer.error_text),
                    pair.adapter);
}

Measurement rate_with_floor(const RdmaTransfer& transfer, const Adapter& adapter, double expected_rate,
                            bool is_gpu_memory) {
  auto rate =
      speed("adapter_write", transfer.rate,
            {fmt::format("PCIe, {:g} Gb/s, {} memory", adapter.gbps, is_gpu_memory ? "GPU" : "host")});
  return with_floor(rate, expected_rate,
                    is_gpu_memory ? least_share_with_gpu_memory : least_share_with_host_memory);
}

}  // namespace

Judgement judge_verbs_library(const std::vector<Gpu>& gpus, const Snapshot& node) {
  Judgement verdict;
  const auto adapters = verbs_adapters(gpus, node);
  if (adapters.empty() || !node.network.verbs)
    return verdict.skip("no adapter that libibverbs serves is active");
  const auto missing = not_listed_by(*node.network.verbs, adapters);
  if (missing.empty()) return verdict.note("libibverbs lists " + adapter_labels(adapters));
  return fail_if_built_for_rdma(
             verdict, why_not_listed(codes::network_no_rdma, missing, *node.network.verbs, nullptr), node)
      .skip("libibverbs does not list " + adapter_labels(missing));
}

Judgement judge_container_adapters(const NodeView& node, bool is_minimal_image, bool spans_nodes) {
  Judgement verdict;
  const auto on_host = filtered(verbs_adapters(node.owned, node.host), [&](const Adapter& adapter) {
    return node.host.network.verbs && not_listed_by(*node.host.network.verbs, {adapter}).empty();
  });
  if (on_host.empty()) return verdict.skip("libibverbs lists no adapter for jobs on the host");
  const auto& inside = node.seen.network;
  if (!inside.gap.empty() || !inside.hung_adapter.empty())
    return verdict.cannot_tell("reading the adapters in the container did not end");
  const auto missing = not_listed_by(inside.verbs.value_or(VerbsView{}), on_host);
  if (missing.empty()) return verdict.note("the same as on the host: " + adapter_labels(on_host));

  auto found = finding(codes::container_rdma_missing,
                       "the container's /sys/class/infiniband does not show " + adapter_labels(missing))
                   .advising(Action::fix_config,
                             "Let the container see the host's /sys, and share the host's network.");
  if (inside.verbs)
    found = why_not_listed(codes::container_rdma_missing, missing, *inside.verbs, &runtime_facts(node));
  if (is_minimal_image && inside.verbs && !inside.verbs->error.empty()) {
    if (!spans_nodes)
      return verdict.skip("the minimal image has no RDMA libraries; give your own with --image");
    found.advising(
        Action::fix_job,
        "The minimal image has no RDMA libraries. Test your own image with `gpuvet run --image IMAGE`.");
  }
  found.message += ". Jobs over several nodes will use sockets";
  if (spans_nodes)
    fail_if_built_for_rdma(verdict, found, node.host);
  else
    verdict.warn(found);
  return verdict.skip(
      fmt::format("under {}, jobs cannot use {}", option_of(node.mode), adapter_labels(missing)));
}

Judgement judge_gpudirect(const std::vector<Gpu>& gpus, const Snapshot& node) {
  Judgement verdict;
  const auto routes = mapped(pairs_for_verbs(gpus, node), [&](const AdapterAndGpu& pair) {
    return gpudirect_between(pair.adapter, pair.gpu, node);
  });
  if (has(routes, GpuDirect::missing)) {
    return fail_if_built_for_rdma(
        verdict,
        finding(codes::network_gpudirect_off,
                "nvidia_peermem is not loaded, and the driver does not offer DMA-BUF"),
        node);
  }
  if (has(routes, GpuDirect::peer_memory)) return verdict.note("through nvidia_peermem");
  if (has(routes, GpuDirect::dma_buf)) return verdict.note("through DMA-BUF");
  return verdict.skip("no InfiniBand or RoCE adapter shares a PCIe switch with a GPU that can do GPUDirect");
}

double expected_rate_of(const AdapterAndGpu& pair, const std::vector<AdapterAndGpu>& all,
                        const Snapshot& node) {
  if (pair.adapter.is_software || !is_built_for_rdma(node)) return 0;
  const auto on_card = filtered(mapped(all, &AdapterAndGpu::adapter), [&](const Adapter& other) {
    return card_of(other) == card_of(pair.adapter);
  });
  const double own = capacity_of(on_card, node) / static_cast<double>(on_card.size());
  const auto* gpu = nvml_device_of(pair.gpu, node);
  const auto hops = hops_above(pair.gpu.pci, node);
  if (hops.empty() || is_virtual_machine(node) || (gpu != nullptr && gpu->health.has_c2c.is_set()))
    return own;
  // Two adapters may share one GPU's link.
  const auto sharers = std::ranges::count(all, pair.gpu.pci, [](const auto& other) { return other.gpu.pci; });
  const double link = pcie_payload_share * pcie_gbs(hops.front().full_transfers(), hops.front().full_lanes());
  return link > 0 ? std::min(own, link / static_cast<double>(sharers)) : own;
}

bool leaves_doubt(const RdmaTransfer& with_gpu_memory, double expected_rate) {
  return !with_gpu_memory.is_right() || with_gpu_memory.rate < least_share_with_gpu_memory * expected_rate;
}

Judgement judge_adapter_trial(const AdapterAndGpu& pair, const AdapterTrial& trial, double expected_rate,
                              const NodeView& node) {
  Judgement verdict;
  const auto& [adapter, gpu] = pair;
  const auto& direct = trial.with_gpu_memory;
  const auto& staged = trial.with_host_memory;
  const auto blame = [&](const Finding& found) -> Judgement& {
    const bool is_certain =
        found.code == codes::network_corruption || found.code == codes::network_adapter_hang;
    return (is_certain ? verdict.fail(found) : fail_if_built_for_rdma(verdict, found, node.host))
        .skip(found.message);
  };
  // Wrong data is never excused by another trouble.
  const bool was_corrupt = direct && direct->trouble == RdmaTransfer::Trouble::none && !direct->is_right();
  if (staged && !staged->is_right())
    return blame(finding_for_transfer(was_corrupt ? *direct : *staged, adapter, node.host));
  if (was_corrupt) return blame(blame_gpudirect(*direct, pair));
  // Only GPUDirect is in doubt here, and a setting may explain that.
  if (direct && staged && !leaves_doubt(*staged, expected_rate)) {
    for (const auto judge : {judge_acs, judge_iommu}) {
      if (auto cause = judge(node.owned, node.host); cause.has_problem()) return cause;
    }
  }
  if (direct && !direct->is_right()) return blame(blame_gpudirect(*direct, pair));

  const auto& timed = direct ? *direct : *staged;
  verdict.note(fmt::format("{} bytes right, within {}", timed.words.count * sizeof(std::uint64_t),
                           direct ? "the memory of " + gpu.label : "host memory"));
  if (adapter.is_software) return verdict.note("Soft-RoCE's speed is not judged");
  if (timed.rate <= 0) return verdict.cannot_tell("the clock of " + adapter.label() + " stood still");
  if (!direct || !staged || leaves_doubt(*staged, expected_rate))
    return verdict.measure(rate_with_floor(timed, adapter, expected_rate, direct.has_value()));

  auto slow =
      on_adapter(finding(codes::network_gpudirect_off,
                         "{} carries {} with the memory of {}, but {} with host memory", adapter.label(),
                         describe_rate(direct->rate, "GB/s"), gpu.label, describe_rate(staged->rate, "GB/s")),
                 adapter)
          .advising(
              Action::fix_config,
              "The adapter is sound. Run `gpuvet run --only host` as root, to check ACS and the IOMMU.");
  if (shares_node(node)) return verdict.cannot_tell(slow.message + "; another job may be using the adapter");
  return blame(slow);
}

}  // namespace gpuvet
