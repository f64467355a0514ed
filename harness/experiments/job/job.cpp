#include "harness/experiments/job/job.hpp"

#include <fmt/format.h>

#include <csignal>
#include "harness/base/process/tree.hpp"
#include "harness/base/ranges.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/evidence.hpp"

namespace gpuvet {
namespace {

/// The ranks keep the same deadline, and know more about why they missed it.
constexpr double seconds_for_ranks_to_report = 1;
/// When one rank fails, the first to say so may be a bystander.
constexpr double seconds_for_the_cause_to_show = 0.3;

bool died(const RankReport& rank) { return rank.exit_status && !rank.done && !rank.setback; }
bool is_in_trouble(const RankReport& rank) { return rank.setback || died(rank); }

/// An NCCL that does not reserve a segment's pages meets a full file system only when it first touches them.
bool died_of_bus_error(const RankReport& rank) {
  return rank.exit_status && rank.exit_status->signal == SIGBUS;
}

/// A segment whose name was removed gave its pages back when its rank died, so it need not be full now.
bool is_short_of_room(const fs::path& folder) {
  std::error_code error;
  return fs::space(folder, error).available < (std::uintmax_t{128} << 20U);
}

}  // namespace

Job::Job(const Command& leader, const JobSpec& spec, fs::path shm_folder)
    : spec_{spec}, shm_folder_{std::move(shm_folder)}, launcher_{leader} {
  adopt_orphans();
  report_.ranks.resize(spec.gpus.size());
  launcher_.send(spec);
}

Job::~Job() {
  launcher_.end(shm_folder_);
  end_process_tree(getpid(), shm_folder_);
}

void Job::update() {
  Child::wait_for_news({&launcher_});
  while (const auto message = launcher_.receive()) {
    report_.started = true;
    if (message->contains("handled_signal")) {
      message->at("handled_signal").get_to(report_.handled_signal);
    } else {
      message->at("report").get_to(report_.ranks.at(message->at("rank").get<std::size_t>()));
    }
  }
  report_.exit_status = launcher_.exit_status();
  report_.output = launcher_.output();
}

std::optional<Setback> Job::await_ranks() {
  auto deadline = deadline_in(spec_.timeout + seconds_for_ranks_to_report);
  auto next_look_at_others = deadline_in(1);
  while (!std::ranges::all_of(report_.ranks, &RankReport::done) && !report_.exit_status &&
         !has_passed(deadline)) {
    update();
    if (spec_.spans_nodes() && has_passed(next_look_at_others)) {
      next_look_at_others = deadline_in(1);
      if (const auto node = spec_.meeting.left_without(spec_.topic, 0))
        return Setback::doubt(*node + " could not start NCCL; see its own report");
    }
    if (std::ranges::any_of(report_.ranks, is_in_trouble)) {
      deadline = std::min(deadline, deadline_in(seconds_for_the_cause_to_show));
    }
  }
  if (std::ranges::any_of(report_.ranks, died_of_bus_error) && is_short_of_room(shm_folder_)) {
    return Setback::failure(
        finding("nccl.shm-exhausted",
                fmt::format("a rank was killed by SIGBUS, and {} has little room", shm_folder_.string())));
  }
  return diagnose_job(report_, spec_.timeout);
}

FinishedJob run_job(const Command& leader, const JobSpec& spec, const fs::path& shm_folder) {
  Job job{leader, spec, shm_folder};
  auto setback = job.await_ranks();
  // Letting the ranks end by themselves leaves nothing to clean up; after trouble it lets them abort.
  const auto deadline = deadline_in(setback ? seconds_for_ranks_to_report : spec.timeout);
  while (!job.report().exit_status && !has_passed(deadline)) job.update();

  for (const auto& rank : job.report().ranks) {
    if (setback) break;
    const Activity ending{.what = "releasing the context", .gpu = rank.activity.gpu};
    if (!rank.exit_status) {
      setback = diagnose_hang(spec.timeout, ending);
    } else if (!rank.exit_status->is_success()) {
      setback = diagnose_death(*rank.exit_status, rank.output, ending);
    }
  }
  return {job.report(), setback};
}

std::optional<Setback> diagnose_job(const JobReport& report, double timeout) {
  const auto unfinished = those(report.ranks, [](const RankReport& rank) { return !rank.done; });
  if (unfinished.empty()) return std::nullopt;
  for (const auto& rank : unfinished) {
    if (rank.exit_status && died(rank)) return diagnose_death(*rank.exit_status, rank.output, rank.activity);
  }
  for (const auto& rank : unfinished) {
    if (rank.setback && !rank.is_bystander) return rank.setback;
  }
  if (!report.started || (report.exit_status && std::ranges::none_of(unfinished, is_in_trouble))) {
    return Setback::doubt(
        fmt::format("the job's launcher {}{}",
                    report.exit_status ? report.exit_status->describe() : "did not start it in time",
                    closing_words(report.output)));
  }
  for (const auto& rank : unfinished) {
    if (!rank.waits_for_nccl) return diagnose_hang(timeout, rank.activity);
  }
  for (const auto& rank : unfinished) {
    if (rank.setback) return rank.setback;
  }
  return Setback::failure(finding("nccl.timeout", fmt::format("NCCL did not return within {:g} s", timeout)));
}

double seconds_of_trial(const JobReport& report, std::size_t index) {
  return std::ranges::max(
      each(report.ranks, [&](const RankReport& rank) { return rank.trial_seconds.at(index); }));
}

std::vector<Finding> wrong_sums(const JobReport& report, const std::vector<Gpu>& gpus) {
  const auto is_wrong = [](const RankReport& rank) { return rank.elements_wrong != 0; };
  // A bad addend reaches every rank, and then no rank can be singled out.
  if (std::ranges::all_of(report.ranks, is_wrong)) {
    return {
        finding("nccl.wrong-result", "every rank got a wrong sum; " + report.ranks.front().first_wrong_sum)};
  }
  std::vector<Finding> findings;
  for (std::size_t index = 0; index < report.ranks.size(); ++index) {
    if (!is_wrong(report.ranks[index])) continue;
    const auto message =
        fmt::format("{} got a wrong sum; {}", gpus[index].label, report.ranks[index].first_wrong_sum);
    findings.push_back(finding("nccl.wrong-result", message).on(gpus[index]));
  }
  return findings;
}

}  // namespace gpuvet
