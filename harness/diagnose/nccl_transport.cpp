#include "harness/diagnose/nccl_transport.hpp"

#include <fmt/ranges.h>

#include <set>

#include "harness/base/text.hpp"
#include "harness/diagnose/nccl_errors.hpp"
#include "harness/judge/ports.hpp"
#include "harness/model/adapter_roles.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/topology.hpp"
#include "harness/platform/nvidia/nccl_log.hpp"

namespace gpuvet {
namespace {

std::vector<std::pair<Gpu, Gpu>> nvlink_pairs(const std::vector<Gpu>& gpus, const Snapshot& node) {
  std::vector<std::pair<Gpu, Gpu>> pairs;
  for (auto one = gpus.begin(); one != gpus.end(); ++one) {
    for (auto other = std::next(one); other != gpus.end(); ++other) {
      if (connection_between(*one, *other, node) != Connection::pcie) pairs.emplace_back(*one, *other);
    }
  }
  return pairs;
}

/// Peer-to-peer includes PCIe, so only NCCL's plan shows whether it knows of the NVLinks.
std::optional<Finding> plan_without_nvlink(const JobSpec& spec, const std::string& log,
                                           const Snapshot& node) {
  if (const auto ring = planned_without_nvlink(log);
      ring && !spec.spans_nodes() && is_all_nvlink(spec.gpus, node))
    return finding(codes::nccl_slow_transport, "NCCL's rings do not use NVLink, although it joins all GPUs")
        .quoting(*ring);
  for (const auto& [one, other] : nvlink_pairs(spec.gpus, node)) {
    if (const auto path = path_without_nvlink(log, one, other)) {
      return finding(codes::nccl_slow_transport,
                     "NCCL goes from {} to {} over PCIe, although NVLink joins them", one.label, other.label)
          .quoting(*path);
    }
  }
  return std::nullopt;
}

/// NCCL_SOCKET_IFNAME is a list of prefixes. "=" before it asks for whole names, and "^" for all others.
bool selects_an_interface(std::string_view list, const std::vector<std::string>& interfaces) {
  const bool excludes = list.starts_with('^');
  list.remove_prefix(excludes ? 1 : 0);
  const bool is_exact = list.starts_with('=');
  const auto entries = split(list.substr(is_exact ? 1 : 0), ',');
  return std::ranges::any_of(interfaces, [&](const std::string& name) {
    return excludes != std::ranges::any_of(entries, [&](const std::string& entry) {
             const auto wanted = split(entry, ':').front();
             return is_exact ? name == wanted : name.starts_with(wanted);
           });
  });
}

std::vector<Channel> channels_to_other_nodes(const JobSpec& spec, const JobReport& job) {
  const auto is_local = [&](int rank) {
    return rank >= spec.ranks_before && std::cmp_less(rank - spec.ranks_before, spec.gpus.size());
  };
  std::vector<Channel> channels;
  for (const auto& rank : job.ranks) append(channels, channels_in(rank.nccl_log));
  return filtered(channels,
                  [&](const Channel& one) { return is_local(one.from_rank) != is_local(one.to_rank); });
}

}  // namespace

std::string transport_between_nodes(const JobSpec& spec, const JobReport& job, const Snapshot& node) {
  const auto channels = channels_to_other_nodes(spec, job);
  if (channels.empty()) return {};
  if (has(channels, Transport::sockets, &Channel::transport)) return "sockets";
  if (!has(channels, Transport::network, &Channel::transport)) return "multi-node NVLink";
  const auto adapters = job_adapters(node);
  const auto layer = adapters.empty() ? "a plugin" : adapters.front().link_layer;
  return (layer == link_layers::ethernet ? "RoCE" : layer) +
         (has(channels, true, &Channel::uses_gpudirect) ? " with GPUDirect" : "");
}

Judgement judge_network_transport(const JobSpec& spec, const JobReport& job, const Snapshot& node) {
  Judgement verdict;
  const auto adapters = active_adapters_serving(spec.gpus, node);
  const auto channels = channels_to_other_nodes(spec, job);
  if (adapters.empty() || !spec.spans_nodes()) return verdict;
  if (channels.empty()) return verdict.cannot_tell("NCCL's log names no transport to the other nodes");
  if (const auto* sockets = find_by(channels, Transport::sockets, &Channel::transport)) {
    return fail_if_built_for_rdma(
        verdict,
        finding(codes::network_no_rdma,
                "NCCL uses sockets between the nodes, although this node has " + adapter_labels(adapters))
            .quoting(sockets->line),
        node);
  }
  const auto* network = find_by(channels, Transport::network, &Channel::transport);
  if (network == nullptr) return verdict;

  const auto list = adapter_list_in(job.ranks.front().nccl_log);
  for (const auto& pair : pairs_for_verbs(spec.gpus, node)) {
    if (!list || lists_adapter(*list, pair.adapter.name)) continue;
    auto left_out =
        finding(codes::network_adapter_missing, "NCCL leaves out {}, which is active", pair.adapter.label());
    left_out.quoting(*list).advising(
        Action::fix_config,
        "Look for NCCL_IB_HCA in the environment, ~/.nccl.conf and /etc/nccl.conf. Check that `ibv_devices` "
        "lists the adapter where the job runs.");
    fail_if_built_for_rdma(verdict, on_adapter(left_out, pair.adapter), node);
  }
  const bool should_be_direct =
      std::ranges::any_of(pairs_for_verbs(spec.gpus, node), [&](const AdapterAndGpu& pair) {
        return gpudirect_between(pair.adapter, pair.gpu, node) != GpuDirect::not_here;
      });
  if (should_be_direct && !has(channels, true, &Channel::uses_gpudirect)) {
    fail_if_built_for_rdma(verdict,
                           finding(codes::network_gpudirect_off,
                                   "NCCL copies data for the network through host memory, although GPUs and "
                                   "adapters share PCIe switches")
                               .quoting(network->line),
                           node);
  }
  return verdict;
}

Judgement judge_transport(const JobSpec& spec, const JobReport& job, const Snapshot& node) {
  Judgement verdict;
  const auto local_gpu = [&](int rank) {
    const int index = rank - spec.ranks_before;
    return index >= 0 && std::cmp_less(index, spec.gpus.size()) ? &spec.gpus[static_cast<std::size_t>(index)]
                                                                : nullptr;
  };
  std::set<Transport> used;
  bool has_warned_of_sockets = false;
  for (const auto& rank : job.ranks) {
    for (const auto& channel : channels_in(rank.nccl_log)) {
      used.insert(channel.transport);
      const Gpu* from = local_gpu(channel.from_rank);
      const Gpu* to = local_gpu(channel.to_rank);
      if (from == nullptr || to == nullptr) continue;
      const auto route =
          fmt::format("NCCL sends from {} to {} through {}", from->label, to->label, channel.transport);
      if (channel.transport != Transport::peer_to_peer &&
          connection_between(*from, *to, node) != Connection::pcie)
        return verdict.fail(finding(codes::nccl_slow_transport, route + ", although NVLink joins them")
                                .quoting(channel.line));
      if (channel.transport == Transport::sockets && !std::exchange(has_warned_of_sockets, true))
        verdict.warn(finding(codes::nccl_slow_transport, route).quoting(channel.line));
    }
  }
  // Every rank has the same plan.
  const auto& log = job.ranks.front().nccl_log;
  if (const auto detour = plan_without_nvlink(spec, log, node)) return verdict.fail(*detour);
  for (const auto& warning : warnings_in_nccl_log(log)) verdict.warn(warning);
  if (used.empty() && !spec.spans_nodes()) return verdict.cannot_tell("NCCL's log names no transport");
  return used.empty() ? verdict : verdict.note(fmt::format("through {}", fmt::join(used, " and ")));
}

Judgement judge_inherited_settings(const std::map<std::string, std::string>& settings,
                                   const std::vector<std::string>& interfaces, const std::vector<Gpu>& gpus,
                                   const Snapshot& node) {
  Judgement verdict;
  const bool has_nvlink = !nvlink_pairs(gpus, node).empty();
  for (const auto& setting : settings) {
    const auto& [name, value] = setting;
    const auto warn = [&](const FindingType& type, const char* effect) {
      verdict.warn(
          finding(type, "{}={} {}; the check ran without it", setting.first, setting.second, effect));
    };
    if (has_nvlink && ((name == "NCCL_P2P_DISABLE" && value == "1") ||
                       (name == "NCCL_P2P_LEVEL" && (value == "LOC" || value == "0"))))
      warn(codes::nccl_slow_transport, "will keep jobs off NVLink");
    if (name == "NCCL_SHM_DISABLE" && value == "1" && !is_all_nvlink(gpus, node))
      warn(codes::nccl_slow_transport, "may send jobs' data between these GPUs through the network");
    if (name == "NCCL_SOCKET_IFNAME" && !interfaces.empty() && !selects_an_interface(value, interfaces))
      warn(codes::nccl_network, "matches no network interface, so jobs cannot start NCCL");
  }
  return verdict;
}

}  // namespace gpuvet
