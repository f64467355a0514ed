// Do collectives give the right results, over the fast path, and how fast?
#include <fmt/ranges.h>

#include <set>

#include "harness/check/check.hpp"
#include "harness/diagnosis/nccl_log.hpp"
#include "harness/job/job.hpp"
#include "harness/job/sizes.hpp"
#include "harness/node/topology.hpp"
#include "harness/speed/figures.hpp"
#include "harness/support/text.hpp"
#include "suites/timing.hpp"

namespace gpuvet {
namespace {

class AllRanks : public TimedCheck {
 protected:
  /// Starting NCCL takes seconds, so the checks of one worker share one job.
  const FinishedJob& all_reduces() {
    static const auto finished =
        run_job(helper_command("job"), job(Sums::every_kind), situation().paths.shared_memory());
    return finished;
  }

  [[nodiscard]] bool has_nvlink(const Gpu& one, const Gpu& other) const {
    return connection_between(one, other, host()) != Connection::pcie;
  }

  /// The job ran without the inherited settings, but the user's own jobs will not.
  void warn_of_inherited_detours() {
    for (const auto& [name, value] : seen().environment.nccl_variables) {
      if ((name == "NCCL_P2P_DISABLE" && value == "1") ||
          (name == "NCCL_P2P_LEVEL" && (value == "LOC" || value == "0"))) {
        warn(finding("nccl.slow-transport",
                     fmt::format("{}={} will keep jobs off NVLink; the check ran without it", name, value)));
      }
    }
  }
};

GPUVET_CHECK_F(AllRanks, nccl, all_reduce, .stage = Stage::collective, .work = Work::on_gpus,
               .needs = sound_gpus_and({"peer.integrity"}), .timeout = 90, .timed_phases = 2) {
  if (const auto reason = why_no_peers(owned())) GTEST_SKIP() << *reason;
  const auto& [job, setback] = all_reduces();
  if (setback) return report(*setback);

  std::uint64_t checked = 0;
  std::uint64_t wrong = 0;
  for (const auto& rank : job.ranks) {
    checked += rank.elements_checked;
    wrong += rank.elements_wrong;
  }
  measure({.name = "checked_elements", .value = static_cast<double>(checked), .unit = "count"});
  measure({.name = "mismatched_elements", .value = static_cast<double>(wrong), .unit = "count", .max = 0});
  for (const auto& found : wrong_sums(job, owned())) fail(found);
  note(fmt::format("{} agree, with NCCL {} from {}", counted(job.ranks.size(), "rank"),
                   job.ranks.front().nccl_version, job.ranks.front().nccl_path));
}

// A right sum says nothing about NVLink: NCCL falls back to slower paths without an error.
GPUVET_CHECK_F(AllRanks, nccl, transport, .stage = Stage::collective, .work = Work::on_gpus,
               .needs = sound_gpus_and({"peer.integrity"}), .timeout = 90, .timed_phases = 2) {
  if (const auto reason = why_no_peers(owned())) GTEST_SKIP() << *reason;
  const auto& [job, setback] = all_reduces();
  if (setback) return report(*setback);

  std::set<Transport> used;
  for (const auto& rank : job.ranks) {
    for (const auto& channel : channels_in(rank.nccl_log)) {
      const auto& from = owned().at(static_cast<std::size_t>(channel.from_rank));
      const auto& to = owned().at(static_cast<std::size_t>(channel.to_rank));
      const bool is_new = used.insert(channel.transport).second;
      const auto route =
          fmt::format("NCCL sends from {} to {} through {}", from.label, to.label, channel.transport);
      if (channel.transport != Transport::peer_to_peer && has_nvlink(from, to)) {
        return fail(
            finding("nccl.slow-transport", route + ", although NVLink joins them").quoting(channel.line));
      }
      if (is_new && channel.transport == Transport::sockets)
        warn(finding("nccl.slow-transport", route).quoting(channel.line));
    }
    if (const auto plan = planned_without_nvlink(rank.nccl_log); plan && is_all_nvlink(owned(), host())) {
      return fail(finding("nccl.slow-transport", "NCCL's rings do not use NVLink, although it joins all GPUs")
                      .quoting(*plan));
    }
  }
  if (used.empty()) return cannot_tell("NCCL's log names no transport");
  if (is_all_nvlink(owned(), host())) warn_of_inherited_detours();
  note(fmt::format("through {}", fmt::join(used, " and ")));
}

GPUVET_CHECK_F(AllRanks, nccl, bandwidth, .stage = Stage::collective_speed, .work = Work::on_gpus,
               .level = Level::standard,
               .needs = sound_gpus_and({"health.pcie", "health.clocks", "peer", "nccl.all_reduce",
                                        "nccl.transport"}),
               .timeout = 120, .timed_phases = 2, .timing = Timing::brief) {
  if (const auto reason = why_no_peers(owned())) GTEST_SKIP() << *reason;
  auto spec = job(Sums::one);
  spec.trials = trials_over(owned(), host());
  const auto [finished, setback] = run_job(helper_command("job"), spec, situation().paths.shared_memory());
  if (setback) return report(*setback);
  for (const auto& found : wrong_sums(finished, owned())) fail(found);

  const int ranks = spec.all_ranks();
  for (std::size_t index = 0; const auto& trial : spec.trials) {
    const Conditions conditions{path_among(owned(), host()), ranks, trial.bytes};
    const double algbw = trial.algbw(ranks, seconds_of_trial(finished, index++));
    measure({.name = fmt::format("{}_algbw", trial.collective),
             .value = algbw,
             .unit = "GB/s",
             .conditions = conditions});
    measure(speed(fmt::format("{}_busbw", trial.collective), algbw * bus_factor(trial.collective, ranks),
                  conditions));
  }
  note(fmt::format("NCCL {} got every element right", finished.ranks.front().nccl_version));
}

}  // namespace
}  // namespace gpuvet
