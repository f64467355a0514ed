// Do collectives between nodes give the right results, over the fast path, and how fast?
#include "harness/judge/between_nodes.hpp"
#include "harness/base/environment.hpp"
#include "harness/diagnose/nccl_errors.hpp"
#include "harness/diagnose/nccl_transport.hpp"
#include "harness/experiments/job/job.hpp"
#include "harness/experiments/job/other_nodes.hpp"
#include "harness/judge/collectives.hpp"
#include "harness/run/check.hpp"

namespace gpuvet {
namespace {

/// A tree reports more than the network carries.
const Environment through_a_ring{{"NCCL_ALGO", "Ring"}};
const Environment without_multi_node_nvlink{{"NCCL_MNNVL_ENABLE", "0"}};
/// For each rank: the least that the timed collectives take.
constexpr std::size_t bytes_of_small_message = 16;

/// Multi-node NVLink would keep the adapters idle.
bool has_nvlink_and_adapters(const std::vector<NodeBandwidth>& bandwidths) {
  return std::ranges::all_of(
      bandwidths, [](const NodeBandwidth& one) { return !one.nvlink_domain.empty() && one.gbs > 0; });
}

bool are_in_one_domain(const std::vector<NodeBandwidth>& bandwidths) {
  return std::ranges::all_of(bandwidths, [&](const NodeBandwidth& one) {
    return one.nvlink_domain == bandwidths.front().nvlink_domain;
  });
}

/// Every node takes each of these steps at the same time, so all decide on what they have shared.
class SeveralNodes : public Check {
 protected:
  template <typename Value>
  std::vector<Value> share(const Value& own, const std::string& topic) const {
    return share_with_other_nodes(own, settings().rendezvous, fmt::format("{}-{}", mode(), topic), timeout());
  }

  struct Attempt {
    JointJob joint;
    FinishedJob finished;

    [[nodiscard]] double busbw() const { return finished.error ? 0 : busbw_of(joint.spec, finished.report); }
  };

  [[nodiscard]] JointJob join(JobSpec spec, Environment variables, const std::string& topic,
                              const Rendezvous& rendezvous) const {
    spec.nccl_variables = through_a_ring;
    spec.nccl_variables.merge(variables);
    return join_other_nodes(spec, rendezvous, settings().node, fmt::format("{}-{}", mode(), topic));
  }

  [[nodiscard]] Attempt carry_out(const JointJob& joint) const {
    return {joint, run_job(helper_command("job"), joint.spec, settings().paths.shared_memory())};
  }

  [[nodiscard]] Attempt all_reduce(const JobSpec& spec, const Environment& variables,
                                   const std::string& topic) const {
    return carry_out(join(spec, variables, topic, settings().rendezvous));
  }

  /// Tells whether the job ended, with the right sums.
  bool record_sums(const Attempt& attempt) {
    const auto& [spec, nodes] = attempt.joint;
    if (attempt.finished.error) {
      record_problem(shared_by_nodes(diagnose_work_error(*attempt.finished.error), nodes));
      return false;
    }
    const auto sums = record(judge_job_between_nodes(spec, attempt.finished.report, nodes));
    EXPECT_THAT(sums, HasNoError());
    return sums.status == Status::pass;
  }

  /// Stops early once the time is up, or a node has left.
  [[nodiscard]] std::vector<Rail> try_each_adapter() const {
    std::vector<Rail> rails;
    const auto deadline = deadline_in(timeout());
    try {
      for (const auto& [adapter, gpu] : pairs_for_verbs(owned(), host())) {
        const auto topic = fmt::format("rail{}", rails.size());
        auto spec = job(Sums::one);
        spec.gpus = {gpu};
        spec.timeout = timeout() / 3;
        const auto only_this = fmt::format("={}:{}", adapter.name, adapter.port);
        const double busbw =
            all_reduce(spec, {{"NCCL_IB_HCA", only_this}, {"NCCL_MNNVL_ENABLE", "0"}}, topic).busbw();
        rails.push_back({adapter, share(adapter.label() + " on " + settings().node, topic + "-ends"),
                         std::ranges::min(share(busbw, topic + "-busbw"))});
        if (has(share(has_passed(deadline), topic + "-late"), true)) break;
      }
    } catch (const std::runtime_error&) {
      return rails;
    }
    return rails;
  }
};

GPUVET_CHECK_F(SeveralNodes, nccl, between_nodes, .work = Work::on_gpus, .condition = Precondition::multinode,
               .needs = {"nccl.all_reduce"}, .timeout = 180, .timed_phases = 6) {
  if (has_mig(owned())) GTEST_SKIP() << "NCCL does not run on MIG instances";
  auto bandwidth = bandwidth_of(owned(), host());
  // The site's figure is for two whole nodes.
  if (!shares_node(node())) bandwidth.required_gbs = required().between_nodes_gbs.value_or(0);
  const auto bandwidths = share(bandwidth, "offer");
  const auto are_all = [&](const auto& is_so) { return std::ranges::all_of(bandwidths, is_so); };
  const bool has_both = has_nvlink_and_adapters(bandwidths);
  if (has_both) {
    const auto over_nvlink = all_reduce(job(Sums::every_kind), {}, "nvlink");
    if (!record_sums(over_nvlink)) return;
    if (are_in_one_domain(bandwidths))
      measure({.name = "nvlink_busbw", .value = over_nvlink.busbw(), .unit = "GB/s"});
  }
  const auto attempt =
      all_reduce(job(Sums::every_kind), has_both ? without_multi_node_nvlink : Environment{}, "all");
  const bool were_sums_right = record_sums(attempt);
  if (attempt.finished.error) return;

  const auto& [spec, nodes] = attempt.joint;
  const auto& finished = attempt.finished.report;
  auto transport = judge_transport(spec, finished, host());
  transport.add(judge_network_transport(spec, finished, host()));
  EXPECT_THAT(record(transport), HasNoError());
  const auto busbw = busbw_with_floor(attempt.busbw(), transport_between_nodes(spec, finished, host()),
                                      spec.all_ranks(), bandwidths, spec.trials.front().bytes);
  measure(busbw);
  if (!busbw.min) return note("the speed is not judged, since the adapters' rate is not known");

  // A cause that any node has found explains the speed.
  const auto rates = share(were_sums_right && !transport.has_problem() ? busbw.value : 0, "busbw");
  if (has(rates, 0)) return cannot_tell("a node has a fault that decides the speed; see its own report");
  auto slowest = busbw;
  slowest.value = std::ranges::min(rates);
  if (slowest.value >= *busbw.min)
    return note(fmt::format("{:.1f} GB/s, where {:.1f} is the least", busbw.value, *busbw.min));
  if (has(share(shares_node(node()), "neighbours"), true))
    return cannot_tell(judge_slow_nodes(slowest, {}, nodes).result().reason +
                       "; other jobs may be using the adapters");
  const bool can_narrow = are_all([&](const NodeBandwidth& one) {
    return one.adapters > 1 && one.adapters == bandwidths.front().adapters;
  });
  EXPECT_THAT(record(judge_slow_nodes(slowest, can_narrow ? try_each_adapter() : std::vector<Rail>{}, nodes)),
              HasNoError());
}

// Healthy figures depend on the network's design, so only `accept --fabric` judges them, beside like groups.
GPUVET_CHECK_F(SeveralNodes, nccl, fabric, .work = Work::on_gpus, .condition = Precondition::multinode,
               .needs = {"nccl.between_nodes"}, .timeout = 180, .timed_phases = 4) {
  if (has_mig(owned())) GTEST_SKIP() << "NCCL does not run on MIG instances";
  const auto bandwidths = share(bandwidth_of(owned(), host()), "fabric-offer");
  const auto by_adapters = has_nvlink_and_adapters(bandwidths) ? without_multi_node_nvlink : Environment{};
  const auto& everyone = settings().rendezvous;
  auto joint =
      join(job(Sums::one), are_in_one_domain(bandwidths) ? Environment{} : by_adapters, "fabric", everyone);
  const auto ranks = static_cast<std::size_t>(joint.spec.all_ranks());
  joint.spec.trials = {{Collective::all_to_all, joint.spec.trials.front().bytes},
                       {Collective::all_reduce, bytes_of_small_message * ranks}};
  const auto attempt = carry_out(joint);
  if (!record_sums(attempt)) return;
  measure({.name = "all_to_all_busbw", .value = attempt.busbw(), .unit = "GB/s"});
  measure({.name = "latency", .value = seconds_of_trial(attempt.finished.report, 1) * 1e6, .unit = "us"});
  if (everyone.size == 2) return;

  // Two nodes alone should be as fast across the switches as any pair is on one switch.
  const auto furthest = static_cast<int>(
      furthest_from_first(share(variable("SLURM_TOPOLOGY_ADDR").value_or(""), "fabric-address")));
  if (everyone.index != 0 && everyone.index != furthest) return;
  const Rendezvous two{.folder = everyone.folder + "/pair", .index = everyone.index == 0 ? 0 : 1, .size = 2};
  fs::create_directories(two.folder);
  const auto pair = carry_out(join(job(Sums::one), by_adapters, "pair", two));
  if (record_sums(pair)) measure({.name = "pair_busbw", .value = pair.busbw(), .unit = "GB/s"});
}

}  // namespace
}  // namespace gpuvet
