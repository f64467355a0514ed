#include "harness/judge/changes.hpp"

#include <fmt/format.h>

#include <fmt/ranges.h>
#include <cmath>

#include "harness/base/text.hpp"
#include "harness/judge/health.hpp"
#include "harness/judge/xid.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/ownership.hpp"
#include "harness/model/pcie.hpp"
#include "harness/model/thresholds.hpp"

namespace gpuvet {
namespace {

double most_bad_packets(double seconds) {
  return most_bad_packets_in_ten_minutes * std::max(1.0, seconds / 600);
}

double most_pcie_replays(const Health& health, double seconds) {
  const bool is_known = health.max_pcie_generation.is_known() && health.max_pcie_width.is_known();
  const double gigabits = is_known ? pcie_transfers(health.max_pcie_generation.value) *
                                         static_cast<double>(health.max_pcie_width.value)
                                   : pcie_transfers(5) * 16;
  return std::ceil(gigabits * std::max(seconds, 60.0) / gigabits_for_each_pcie_replay);
}

Finding on_link(const NvLink& link, const Gpu& gpu, const Snapshot& node, const std::string& event,
                std::string_view when = during_the_run) {
  auto found = finding(codes::hardware_nvlink, "link {} of {} {} {}", link.index, gpu.label, event, when);
  found.subject.link = link.index;
  const bool is_direct = !link.to_switch && !link.remote_pci.empty();
  return is_direct ? found.between(gpu, gpu_at(link.remote_pci, node)) : found.on(gpu);
}

/// Why the second snapshot cannot show this GPU, if it cannot.
std::optional<Problem> why_out_of_sight(const Gpu& gpu, const Snapshot& after) {
  if (nvml_device_of(gpu, after) != nullptr) return std::nullopt;
  const auto* card = find_by(after.kernel.gpus, gpu.pci, &PciGpu::pci);
  if ((card != nullptr && !card->responds) || has(after.nvml.unreachable, Reading::gpu_is_lost) ||
      after.nvml.library.init_result == Reading::gpu_is_lost)
    return Problem::failure(
        finding(codes::hardware_fallen_off_bus, gpu.label + " stopped answering during the run").on(gpu));
  if (has(after.nvml.unreachable, Reading::reset_required) ||
      after.nvml.library.init_result == Reading::reset_required)
    return Problem::failure(
        finding(codes::hardware_reset_required, "the driver now asks for a reset of " + gpu.label).on(gpu));
  if (after.cut_short)
    return Problem::inconclusive("the last look at the node did not end: " + after.cut_short->describe());
  if (!after.nvml.library.works())
    return Problem::inconclusive("starting NVML again gave " +
                                 describe_nvml_result(after.nvml.library.init_result));
  return Problem::failure(
      finding(codes::hardware_gpu_missing, gpu.label + " was lost to the driver during the run").on(gpu));
}

}  // namespace

Judgement judge_counters(const Gpu& gpu, const Snapshot& before, const Snapshot& after,
                         double seconds_between, std::string_view when) {
  Judgement verdict;
  if (const auto problem = why_out_of_sight(gpu, after)) return verdict.add_problem(*problem);
  const auto& earlier = *nvml_device_of(gpu, before);
  const auto& later = *nvml_device_of(gpu, after);

  std::size_t compared = 0;
  const auto growth = [&](const Reading& first, const Reading& second) -> std::uint64_t {
    if (!verdict.can_use(first, "an error counter", gpu)) return 0;
    if (!verdict.can_use(second, "an error counter", gpu))
      verdict.cannot_tell("an error counter now gives " + describe_nvml_result(second.result));
    ++compared;
    return second.is_known() ? second.value - std::min(first.value, second.value) : 0;
  };
  const auto growth_of = [&](Reading Health::* counter) {
    return growth(earlier.health.*counter, later.health.*counter);
  };

  // Without persistence mode the first count may start again from 0 at any time.
  const auto errors =
      std::max(growth_of(&Health::uncorrected_errors), growth_of(&Health::lifetime_uncorrected_errors));
  if (errors != 0) {
    verdict.fail(finding(codes::hardware_ecc_uncorrectable, "{} had {} {}", gpu.label,
                         counted(errors, "uncorrectable error"), when)
                     .on(gpu));
  }
  const auto replays = growth_of(&Health::pcie_replays);
  if (const double limit = most_pcie_replays(earlier.health, seconds_between);
      static_cast<double>(replays) > limit) {
    verdict.fail(finding(codes::hardware_pcie, "{} had {} {}; a healthy link has at most {}", gpu.label,
                         counted(replays, "PCIe replay"), when, limit)
                     .on(gpu));
  }
  for (const auto& link : earlier.active_links()) {
    const auto* now = find_by(later.links, link.index, &NvLink::index);
    if (now == nullptr || !now->active) continue;  // judge_new_faults names it.
    const auto bad_packets =
        std::max(growth(link.bad_packets, now->bad_packets), growth(link.replays, now->replays));
    const auto recoveries = growth(link.recoveries, now->recoveries);
    auto noisy = on_link(link, gpu, before,
                         fmt::format("had {} and retrained {}", counted(bad_packets, "bad packet"),
                                     counted(recoveries, "time")),
                         when);
    if (static_cast<double>(bad_packets) > most_bad_packets(seconds_between) || recoveries > 0) {
      verdict.fail(noisy);
    } else if (bad_packets > 0) {
      verdict.warn(noisy.advising(Action::fix_config,
                                  "Watch whether the counts of `nvidia-smi nvlink -e` keep rising."));
    }
  }
  if (compared == 0) verdict.skip("the driver tells no error counter");
  return verdict.note(fmt::format("{} within their limits", counted(compared, "counter")));
}

Judgement judge_new_faults(const Gpu& gpu, const Snapshot& before, const Snapshot& after) {
  Judgement verdict;
  if (const auto problem = why_out_of_sight(gpu, after)) return verdict.add_problem(*problem);
  const auto& earlier = *nvml_device_of(gpu, before);
  const auto& later = *nvml_device_of(gpu, after);

  bool has_judged = false;
  for (const auto judge : passive_health_judges) {
    const auto first = judge(gpu, earlier.health).result();
    const auto second = judge(gpu, later.health).result();
    has_judged = has_judged || second.status != Status::skip;
    if (second.status == Status::inconclusive && first.status != Status::inconclusive)
      verdict.cannot_tell(second.reason);
    if (second.status != Status::fail) continue;
    for (auto found : second.findings) {
      const bool is_old = std::ranges::any_of(first.findings, [&](const Finding& old) {
        return old.code == found.code && old.action == found.action;
      });
      if (is_old || found.severity != Severity::error) continue;
      found.message += "; this began during the run";
      verdict.fail(found);
    }
  }
  for (const auto& link : earlier.active_links()) {
    has_judged = true;
    const auto* now = find_by(later.links, link.index, &NvLink::index);
    if (now != nullptr && now->result != 0) {
      verdict.cannot_tell(fmt::format("link {} now gives {}", link.index, describe_nvml_result(now->result)));
    } else if (now == nullptr || !now->active) {
      verdict.fail(on_link(link, gpu, before, "went down"));
    }
  }
  if (!has_judged) verdict.skip("the driver tells nothing of this GPU's health");
  return verdict.note("nothing got worse during the run");
}

Judgement judge_xids(const Gpu& gpu, const XidsSeen& xids) {
  Judgement verdict;
  if (!xids.contains(gpu.uuid)) return verdict.cannot_tell("the process that listened for Xids was lost");
  const auto& [result, counts] = xids.at(gpu.uuid);
  const auto numbers = mapped(counts, [](const auto& entry) { return entry.first; });
  for (const int number : numbers) {
    auto found = diagnose_xid(number);
    if (!found || found->action == Action::fix_job) continue;
    found->on(gpu).message += ", during the run";
    if (found->severity == Severity::error) {
      verdict.fail(*found);
    } else {
      verdict.warn(*found);
    }
  }
  verdict.require({result}, "Xid events", gpu);
  return verdict.note(numbers.empty()
                          ? "no Xid during the run"
                          : fmt::format("only Xid {}, which is no failure", fmt::join(numbers, " and ")));
}

}  // namespace gpuvet
