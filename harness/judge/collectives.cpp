#include "harness/judge/collectives.hpp"
#include <algorithm>
#include <map>
#include "harness/base/hostlist.hpp"
#include "harness/base/text.hpp"
#include "harness/judge/floors.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/figures.hpp"
#include "harness/model/ownership.hpp"
#include "harness/model/topology.hpp"

namespace gpuvet {
namespace {

std::vector<Finding> wrong_sums(const JobReport& report, const std::vector<Gpu>& gpus) {
  const auto is_wrong = [](const RankReport& rank) { return rank.elements_wrong != 0; };
  // A bad addend reaches every rank, and then no rank can be singled out.
  if (std::ranges::all_of(report.ranks, is_wrong)) {
    return {finding(codes::nccl_wrong_result,
                    "every rank got a wrong sum; " + report.ranks.front().first_wrong_sum)};
  }
  std::vector<Finding> findings;
  for (std::size_t index = 0; index < report.ranks.size(); ++index) {
    if (!is_wrong(report.ranks[index])) continue;
    const auto message =
        fmt::format("{} got a wrong sum; {}", gpus[index].label, report.ranks[index].first_wrong_sum);
    findings.push_back(finding(codes::nccl_wrong_result, message).on(gpus[index]));
  }
  return findings;
}

/// Direct NVLink must join all of these GPUs.
std::size_t fewest_links_among(const std::vector<Gpu>& gpus, const Snapshot& node) {
  return std::ranges::min(mapped(gpus, [&](const Gpu& gpu) {
    const auto leads_to_a_rank = [&](const NvLink& link) { return has(gpus, link.remote_pci, &Gpu::pci); };
    return filtered(nvml_device_of(gpu, node)->active_links(), leads_to_a_rank).size();
  }));
}

/// The lowest SM clock of any rank during each collective's largest trial.
void measure_clocks_of_trials(Judgement& verdict, const JobSpec& spec, const JobReport& job) {
  std::map<Collective, std::uint64_t> clocks;
  for (std::size_t index = 0; index < spec.trials.size(); ++index) {
    clocks[spec.trials[index].collective] = std::ranges::min(
        mapped(job.ranks, [&](const RankReport& rank) { return rank.trial_megahertz.at(index); }));
  }
  for (const auto& [collective, megahertz] : clocks) {
    if (megahertz == 0) continue;
    verdict.measure({.name = clock_of_figure(fmt::format("{}_busbw", collective)),
                     .value = static_cast<double>(megahertz),
                     .unit = "MHz"});
  }
}

}  // namespace

Judgement judge_sums(const JobReport& job, const std::vector<Gpu>& gpus) {
  Judgement verdict;
  for (const auto& found : wrong_sums(job, gpus)) verdict.fail(found);
  return verdict;
}

Judgement judge_all_reduce(const JobReport& job, const std::vector<Gpu>& gpus) {
  Judgement verdict;
  std::uint64_t checked = 0;
  std::uint64_t wrong = 0;
  for (const auto& rank : job.ranks) {
    checked += rank.elements_checked;
    wrong += rank.summed_right ? 0 : rank.elements_wrong;
  }
  verdict.measure({.name = "checked_elements", .value = static_cast<double>(checked), .unit = "count"});
  verdict.measure(
      {.name = "mismatched_elements", .value = static_cast<double>(wrong), .unit = "count", .max = 0});
  if (wrong != 0) verdict.add(judge_sums(job, gpus));
  return verdict.note(fmt::format("{} agree, with NCCL {} from {}", counted(job.ranks.size(), "rank"),
                                  job.ranks.front().nccl_version, job.ranks.front().nccl_path));
}

Judgement judge_timed_collectives(const JobSpec& spec, const JobReport& job, const Snapshot& node) {
  auto verdict = judge_sums(job, spec.gpus);
  const int ranks = spec.all_ranks();
  const auto largest_size = std::ranges::max(spec.trials, {}, &Trial::bytes).bytes;
  for (std::size_t index = 0; const auto& trial : spec.trials) {
    const Conditions conditions{path_among(spec.gpus, node), ranks, trial.bytes};
    const double algbw = trial.algbw(ranks, seconds_of_trial(job, index++));
    verdict.measure({.name = fmt::format("{}_algbw", trial.collective),
                     .value = algbw,
                     .unit = "GB/s",
                     .conditions = conditions});
    const auto busbw = speed(fmt::format("{}_busbw", trial.collective),
                             algbw * bus_factor(trial.collective, ranks), conditions);
    verdict.measure(trial.bytes == largest_size ? with_collective_floor(busbw, spec.gpus, node) : busbw);
  }
  measure_clocks_of_trials(verdict, spec, job);
  if (path_among(spec.gpus, node) == "NVLink") {
    verdict.measure({.name = nvlinks_per_rank_measurement,
                     .value = static_cast<double>(fewest_links_among(spec.gpus, node)),
                     .unit = "count"});
  }
  return verdict.note(fmt::format("NCCL {} got every element right", job.ranks.front().nccl_version));
}

Judgement judge_job_between_nodes(const JobSpec& spec, const JobReport& job,
                                  const std::vector<std::string>& nodes) {
  Judgement verdict;
  for (const auto& found : wrong_sums(job, spec.gpus))
    verdict.add_problem(shared_by_nodes(Problem::failure(found), nodes));
  const int ranks = spec.all_ranks();
  const Trial trial = spec.trials.front();
  const double algbw = trial.algbw(ranks, seconds_of_trial(job, 0));
  verdict.measure({.name = "ranks", .value = static_cast<double>(ranks), .unit = "count"});
  verdict.measure({.name = "message_size", .value = static_cast<double>(trial.bytes), .unit = "B"});
  verdict.measure({.name = "algbw", .value = algbw, .unit = "GB/s"});
  return verdict.note(fmt::format("{} ranks on {} agree", ranks, compress_hostlist(nodes)));
}

double busbw_of(const JobSpec& spec, const JobReport& job) {
  const Trial trial = spec.trials.front();
  return trial.algbw(spec.all_ranks(), seconds_of_trial(job, 0)) *
         bus_factor(trial.collective, spec.all_ranks());
}

Problem shared_by_nodes(Problem problem, const std::vector<std::string>& nodes) {
  if (!problem.finding) return problem;
  auto& found = *problem.finding;
  problem.reason = found.message += " (over " + compress_hostlist(nodes) + ")";
  if (!found.subject.gpu && found.action > Action::fix_config) {
    found.advising(Action::fix_config,
                   "Check NCCL_SOCKET_IFNAME, NCCL_IB_HCA and the network. `gpuvet accept --pairs` tells "
                   "which node is at fault.");
  }
  return problem;
}

}  // namespace gpuvet
