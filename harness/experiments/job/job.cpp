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

bool died(const RankReport& rank) { return rank.exit_status && !rank.done && !rank.error; }
bool has_failed(const RankReport& rank) { return rank.error || died(rank); }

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
  launcher_.end_unread(shm_folder_);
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

std::optional<WorkError> Job::await_ranks() {
  auto deadline = deadline_in(spec_.timeout + seconds_for_ranks_to_report);
  auto next_look_at_others = deadline_in(1);
  while (!std::ranges::all_of(report_.ranks, &RankReport::done) && !report_.exit_status &&
         !has_passed(deadline)) {
    update();
    if (spec_.spans_nodes() && has_passed(next_look_at_others)) {
      next_look_at_others = deadline_in(1);
      if (const auto node = spec_.rendezvous.left_without(spec_.topic, 0))
        return WorkError::other(*node + " could not start NCCL; see its own report");
    }
    if (std::ranges::any_of(report_.ranks, has_failed)) {
      deadline = std::min(deadline, deadline_in(seconds_for_the_cause_to_show));
    }
  }
  if (std::ranges::any_of(report_.ranks, died_of_bus_error) && is_short_of_room(shm_folder_)) {
    return WorkError{
        WorkError::Kind::shared_memory_full,
        fmt::format("a rank was killed by SIGBUS, and {} has little room", shm_folder_.string())};
  }
  return first_error_of(report_, spec_.timeout);
}

FinishedJob run_job(const Command& leader, const JobSpec& spec, const fs::path& shm_folder) {
  Job job{leader, spec, shm_folder};
  auto error = job.await_ranks();
  // Letting the ranks end by themselves leaves nothing to clean up; after trouble it lets them abort.
  const auto deadline = deadline_in(error ? seconds_for_ranks_to_report : spec.timeout);
  while (!job.report().exit_status && !has_passed(deadline)) job.update();

  for (const auto& rank : job.report().ranks) {
    if (error) break;
    const Activity ending{.what = "releasing the context", .gpu = rank.activity.gpu};
    if (!rank.exit_status) {
      error = WorkError::timeout(spec.timeout, ending);
    } else if (!rank.exit_status->is_success()) {
      error = WorkError::early_exit(*rank.exit_status, rank.output, ending);
    }
  }
  return {job.report(), error};
}

std::optional<WorkError> first_error_of(const JobReport& report, double timeout) {
  auto unfinished = filtered(report.ranks, [](const RankReport& rank) { return !rank.done; });
  if (unfinished.empty()) return std::nullopt;
  // A rank that fails ends, and NCCL may then give the others an error of any kind. The first is the cause.
  std::ranges::stable_sort(unfinished, {}, &RankReport::nccl_failed_at);
  for (const auto& rank : unfinished) {
    if (rank.exit_status && died(rank))
      return WorkError::early_exit(*rank.exit_status, rank.output, rank.activity);
  }
  for (const auto& rank : unfinished) {
    if (rank.error && !rank.only_lost_a_peer) return rank.error;
  }
  if (!report.started || (report.exit_status && std::ranges::none_of(unfinished, has_failed))) {
    return WorkError::other(
        fmt::format("the job's launcher {}{}",
                    report.exit_status ? report.exit_status->describe() : "did not start it in time",
                    last_line_suffix(report.output)));
  }
  for (const auto& rank : unfinished) {
    if (!rank.waits_for_nccl) return WorkError::timeout(timeout, rank.activity);
  }
  for (const auto& rank : unfinished) {
    if (rank.error) return rank.error;
  }
  return WorkError{WorkError::Kind::nccl_timeout, fmt::format("NCCL did not return within {:g} s", timeout)};
}

}  // namespace gpuvet
