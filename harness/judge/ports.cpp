#include "harness/judge/ports.hpp"

#include <fmt/ranges.h>

#include <bit>
#include <cmath>
#include <set>

#include "harness/base/text.hpp"
#include "harness/model/adapter_roles.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/pci_tree.hpp"
#include "harness/model/thresholds.hpp"

namespace gpuvet {
namespace {

/// Sites cable a power of two of their ports, and give each GPU the same share.
bool is_usual_layout(const std::vector<Adapter>& sound, const Snapshot& node) {
  std::set<std::ptrdiff_t> shares;
  for (const auto& gpu : gpu_addresses(node)) {
    shares.insert(std::ranges::count_if(
        sound, [&](const Adapter& port) { return share_a_switch(port.pci, gpu, node); }));
  }
  return std::has_single_bit(sound.size()) && shares.size() <= 1;
}

Judgement& fail_or_warn(Judgement& verdict, const Finding& found, bool is_for_rdma) {
  if (is_for_rdma) return verdict.fail(found);
  auto doubt = found;
  return verdict.warn(doubt.advising(
      Action::fix_config, "This matters only if jobs are meant to use RoCE here. " + found.remedy));
}

/// Judges ports against their siblings. It looks at those only once, since a dump may have a thousand.
class PortJudge {
 public:
  PortJudge(const Snapshot& node, const Requirements& required)
      : required_{required},
        all_{job_adapters(node)},
        active_{filtered(all_, &Adapter::is_active)},
        is_for_rdma_{is_built_for_rdma(node)},
        has_lost_a_link_{std::ranges::any_of(
            all_, [](const Adapter& port) { return port.was_used && !port.is_active(); })} {
    if (active_.empty()) return;
    fastest_ = std::ranges::max(active_, {}, &Adapter::gbps);
    const auto fast = filtered(active_, [&](const Adapter& port) { return port.gbps == fastest_.gbps; });
    may_lack_cables_ =
        !has_lost_a_link_ && 2 * active_.size() >= all_.size() && is_usual_layout(active_, node);
    may_have_second_network_ =
        fast.size() >= 4 && 2 * fast.size() > active_.size() && is_usual_layout(fast, node);
  }

  [[nodiscard]] const std::vector<Adapter>& ports() const { return all_; }

  Judgement judge(const Adapter& port) const {
    Judgement verdict;
    if (port.state.empty()) return verdict.cannot_tell("the state of " + port.label() + " is unknown");
    if (!port.is_active()) return judge_inactive(port);
    for (const auto& member : port.members_down) {
      const auto down =
          finding(codes::network_port_down, "{}, a member of {}, is down", member, port.label());
      fail_or_warn(verdict, on_adapter(down, port), is_for_rdma_);
    }
    if (port.gbps == 0) return verdict.note("active; its rate is unknown");
    verdict.measure({.name = "port_rate", .value = port.gbps, .unit = "Gb/s"});
    if (!port.is_software && port.members_down.empty() && !required_.adapter_gbps) judge_rate(port, verdict);
    return verdict.note(fmt::format("active at {:g} Gb/s", port.gbps));
  }

 private:
  Judgement judge_inactive(const Adapter& port) const {
    Judgement verdict;
    if (required_.adapters && active_.size() >= *required_.adapters && !port.was_used)
      return verdict.skip(port.label() + " has had no link, and the site file asks for no more ports");
    auto down =
        on_adapter(finding(codes::network_port_down, "{} is {}{}; {} of {} for jobs {} active", port.label(),
                           port.state == "down" ? "down" : "in the state " + port.state,
                           port.physical_state.empty() ? "" : " (" + port.physical_state + ")",
                           active_.size(), counted(all_.size(), "port"), active_.size() == 1 ? "is" : "are"),
                   port);
    if (port.state != "down") {
      down.advising(
          Action::fix_config,
          "The link is up, but no subnet manager has activated it. Check that one runs, with `sminfo`.");
    } else if (!has_lost_a_link_ && active_.empty()) {
      down.advising(
          Action::fix_config,
          "No port has had a link since the boot. Check the cables and the switch. If this node is not "
          "meant to use its adapters, waive this finding in the site file, or use `gpuvet run --skip "
          "network`.");
    } else if (may_lack_cables_) {
      down.advising(Action::fix_config,
                    "It has had no link since the boot, so it may not be cabled. Compare `ibstat` with "
                    "another node of this type.");
      return verdict.warn(down).skip(port.label() + " seems not to be cabled");
    }
    return fail_or_warn(verdict, down, is_for_rdma_).skip(port.label() + " is not active");
  }

  void judge_rate(const Adapter& port, Judgement& verdict) const {
    const auto slow = [&](const std::string& expectation) {
      return on_adapter(
          finding(codes::network_port_slow, "{} runs at {:g} Gb/s, {}", port.label(), port.gbps, expectation),
          port);
    };
    const bool is_infiniband = port.link_layer == link_layers::infiniband;
    if (port.gbps < fastest_.gbps) {
      auto found = slow(fmt::format("where {} has {:g}", fastest_.label(), fastest_.gbps));
      // A card for storage may be of the same model.
      if (may_have_second_network_ && (!is_infiniband || port.lanes != 1)) {
        verdict.warn(found.advising(Action::fix_config,
                                    "It may serve another network, such as storage. Compare `ibstat` with "
                                    "another node of this type."));
      } else {
        fail_or_warn(verdict, found, is_for_rdma_);
      }
    } else if (is_infiniband && port.gbps < least_infiniband_gbps) {
      verdict.fail(slow("far below any InfiniBand adapter of a GPU node"));
    } else if (is_infiniband && port.lanes == 1) {
      verdict.fail(slow("on one lane (1X); InfiniBand cables have two or four"));
    } else if (port.lanes == 1 && port.link_layer == link_layers::ethernet && is_for_rdma_) {
      verdict.warn(
          slow("on one lane")
              .advising(
                  Action::fix_config,
                  "The cable may be split that way. Compare `ethtool` with another node of this type."));
    }
  }

  const Requirements& required_;
  std::vector<Adapter> all_;
  std::vector<Adapter> active_;
  bool is_for_rdma_;
  bool has_lost_a_link_;
  Adapter fastest_;
  bool may_lack_cables_ = false;
  bool may_have_second_network_ = false;
};

}  // namespace

Judgement& fail_if_built_for_rdma(Judgement& verdict, const Finding& found, const Snapshot& node) {
  return fail_or_warn(verdict, found, is_built_for_rdma(node));
}

std::optional<Problem> why_adapters_are_unknown(const NetworkView& network) {
  if (!network.gap.empty()) return Problem::inconclusive(network.gap);
  if (network.hung_adapter.empty()) return std::nullopt;
  return Problem::failure(
      on_adapter(finding(codes::network_adapter_hang, "reading the state of {} did not end in time",
                         network.hung_adapter),
                 {.name = network.hung_adapter}));
}

Judgement judge_port(const Adapter& port, const Snapshot& node, const Requirements& required) {
  return PortJudge{node, required}.judge(port);
}

std::vector<Judgement> judge_ports(const Snapshot& node, const Requirements& required) {
  const PortJudge judge{node, required};
  return mapped(judge.ports(), [&](const Adapter& port) { return judge.judge(port); });
}

Judgement judge_port_link_changes(const Adapter& port, const Snapshot& before, const Snapshot& after,
                                  std::string_view when) {
  Judgement verdict;
  if (!port.is_active()) return verdict.skip(port.label() + " was not active at the start");
  if (const auto problem = why_adapters_are_unknown(after.network)) return verdict.add_problem(*problem);
  const auto blame = [&](const FindingType& type, const std::string& event) -> Judgement& {
    return fail_if_built_for_rdma(
        verdict, on_adapter(finding(type, "{} {} {}", port.label(), event, when), port), before);
  };
  const auto* now = find_by(after.network.adapters, port.label(), &Adapter::label);
  if (now == nullptr && after.cut_short) return verdict.cannot_tell("the last look at the node did not end");
  if (now == nullptr) {
    // It names no port, since it is one fault however many the adapter had.
    auto gone = finding(codes::network_adapter_missing, "{} disappeared {}", port.name, when);
    return fail_if_built_for_rdma(verdict, gone.on_part(part_of_adapter(port)), before);
  }
  if (now->state.empty()) return verdict.cannot_tell("the state of " + port.label() + " is now unknown");
  if (!now->is_active() || now->members_down.size() > port.members_down.size())
    return blame(codes::network_port_down, "lost its link");
  if (now->gbps > 0 && now->gbps < port.gbps)
    return blame(codes::network_port_slow, fmt::format("fell from {:g} to {:g} Gb/s", port.gbps, now->gbps));
  return verdict;
}

Judgement judge_port_changes(const Adapter& port, const Snapshot& before, const Snapshot& after,
                             double seconds_between, std::string_view when) {
  auto verdict = judge_port_link_changes(port, before, after, when);
  if (verdict.result().status != Status::pass || !verdict.result().findings.empty()) return verdict;
  const auto* now = find_by(after.network.adapters, port.label(), &Adapter::label);
  std::size_t compared = 0;
  for (const auto& counter : port_counters) {
    const std::string name{counter.name};
    if (!port.counters.contains(name) || !now->counters.contains(name)) continue;
    const auto first = port.counters.at(name);
    if (counter.maximum != 0 && first == counter.maximum) {
      verdict.note(name + " is unknown, since it stands at its maximum");
      continue;
    }
    ++compared;
    // A fabric's monitor may clear the counters at any time.
    const auto growth = now->counters.at(name) - std::min(first, now->counters.at(name));
    const double limit = counter.most_per_hour * std::max(seconds_between, shortest_counting_seconds) / 3600;
    if (static_cast<double>(growth) <= limit) continue;
    auto noisy = on_adapter(finding(codes::network_link_errors,
                                    "{} of {} grew by {} {}; on a healthy link it grows by at most {:.0f}",
                                    name, port.label(), growth, when, limit),
                            port);
    if (counter.severity == Severity::error) return fail_if_built_for_rdma(verdict, noisy, before);
    verdict.warn(noisy.advising(Action::fix_config, "Watch whether the counts of `perfquery` keep rising."));
  }
  return verdict.note(
      compared == 0 ? "still active; its counters are unknown"
                    : fmt::format("still active, and {} within their limits", counted(compared, "counter")));
}

}  // namespace gpuvet
