#include "harness/run/step_run.hpp"

#include <fmt/format.h>

#include <map>

#include "harness/base/ranges.hpp"
#include "harness/model/catalogue.hpp"
#include "harness/model/check_name.hpp"
#include "harness/model/modes.hpp"
#include "harness/model/ownership.hpp"
#include "harness/model/topology.hpp"

namespace gpuvet {
namespace {

/// For a check that times its own phases to report and clean up, before the supervisor steps in.
constexpr double seconds_of_grace = 8;
/// Judging touches no GPU, so a short --timeout is no reason to call it hung.
constexpr double seconds_to_judge = 30;

/// One that the check kept itself, and nothing else is wrong.
bool has_missed_a_deadline(const CheckResult& result) {
  return result.status == Status::fail && !result.findings.empty() &&
         std::ranges::all_of(result.findings, [](const Finding& found) {
           return found.code == codes::runtime_hang || found.code == codes::nccl_timeout ||
                  is_in_layer_of(found.code, codes::teardown_shm_left);
         });
}

/// nvidia-container-cli writes into the image, and runs ldconfig there. In one writable folder, two would
/// collide.
bool starts_alone(const PlannedCheck& check, const WorkOrder& order) {
  const auto& container = order.inputs.container;
  return check.spec().work == Work::launching && type_of(check.mode).uses_container_cli && container &&
         container->is_image_writable;
}

}  // namespace

StepRun::StepRun(Plan& plan, int step, WorkOrder common, std::optional<double> timeout, WorkerPool& host,
                 WorkerPool* own, IdleWorkers& idle_workers)
    : plan_{plan},
      common_{std::move(common)},
      timeout_{timeout},
      host_{host},
      own_{own},
      idle_workers_{idle_workers} {
  for (auto& check : plan) {
    if (check.mode != common_.node.mode || check.step() != step || check.result) continue;
    auto* batch =
        find_by(batches_, check.batch, [](const Batch& other) { return other.checks.front()->batch; });
    if (batch == nullptr) batch = &batches_.emplace_back();
    batch->checks.push_back(&check);
  }
  // A team starts together, at its last member's turn.
  std::map<std::string, const PlannedCheck*> last_member;
  const auto team_of = [](const Batch& batch) {
    const PlannedCheck& check = *batch.checks.front();
    const bool is_in_team = check.variant != nullptr && !check.assignment.gpus.empty();
    return is_in_team ? check.variant->team : check.batch;
  };
  for (const auto& batch : batches_) last_member[team_of(batch)] = batch.checks.front();
  batches_.sort([&](const Batch& one, const Batch& other) {
    return last_member.at(team_of(one)) < last_member.at(team_of(other));
  });
}

bool StepRun::advance() {
  batches_.remove_if([this](Batch& batch) {
    if (batch.worker == nullptr) return false;
    take_news(batch);
    const bool is_done = batch.worker->is_over || batch.worker->is_idle;
    if (is_done) finish(batch);
    return is_done;
  });
  for (auto batch = batches_.begin(); batch != batches_.end();) {
    if (batch->worker == nullptr && has_room_for(*batch)) {
      settle_blocked(*batch);
      if (!batch->checks.empty()) start(*batch);
    }
    batch = batch->checks.empty() ? batches_.erase(batch) : std::next(batch);
  }
  return !batches_.empty();
}

std::string StepRun::current() const {
  for (const auto& batch : batches_) {
    if (batch.worker != nullptr) return batch.checks.front()->assignment.name;
  }
  return {};
}

std::vector<Part> StepRun::parts_used_by(const Batch& batch) const {
  const PlannedCheck& check = *batch.checks.front();
  if (!check.spec().uses_gpus() || check.spec().runs_beside_others) return {};
  const bool takes_all = check.assignment.parts.empty() || check.spec().timing == Timing::together ||
                         starts_alone(check, common_);
  return takes_all ? mapped(common_.node.owned, part_of) : check.assignment.parts;
}

bool StepRun::has_room_for(const Batch& batch) const {
  const auto wanted = parts_used_by(batch);
  for (const auto& other : batches_) {
    if (other.worker == nullptr) continue;
    if (share_a_part(wanted, parts_used_by(other))) return false;
    // Any two timings over PCIe may share a switch or the host's memory.
    if (times_pcie(batch) && times_pcie(other)) return false;
    // All pairs share one worker, which may be the busy one.
    if (uses_pairs_worker(batch)) return false;
  }
  // Each job of the teardown checks also shows what the one before it has left, so none may overtake.
  return batch.checks.front()->spec().work != Work::launching || !would_overtake(batch);
}

bool StepRun::would_overtake(const Batch& batch) const {
  const auto wanted = parts_used_by(batch);
  for (const auto& earlier : batches_) {
    if (&earlier == &batch) break;
    if (share_a_part(wanted, parts_used_by(earlier))) return true;
  }
  return false;
}

bool StepRun::uses_pairs_worker(const Batch& batch) const {
  const PlannedCheck& check = *batch.checks.front();
  return pairs_share_a_worker_ && IdleWorkers::serve(check) && check.spec().on == each_gpu_pair;
}

std::vector<Gpu> StepRun::gpus_to_keep_open(const Batch& batch) const {
  const PlannedCheck& check = *batch.checks.front();
  if (IdleWorkers::serve(check) && check.spec().on == each_gpu) return check.assignment.gpus;
  if (!uses_pairs_worker(batch)) return {};
  // A broken GPU stays out of sight, or it could keep CUDA from starting for the sound ones.
  std::vector<Gpu> gpus;
  for (const auto& other : batches_) {
    const auto is_free = [&](const PlannedCheck* one) { return blocker_of(*one, plan_) == nullptr; };
    if (std::ranges::any_of(other.checks, is_free))
      append(gpus, without(other.checks.front()->assignment.gpus, gpus));
  }
  return gpus;
}

bool StepRun::times_pcie(const Batch& batch) const {
  return std::ranges::any_of(batch.checks, [&](const PlannedCheck* check) {
    const auto& gpus = check->assignment.gpus;
    return check->spec().timing == Timing::over_pcie ||
           (check->is_timed() && !is_all_nvlink(gpus, common_.node.host));
  });
}

void StepRun::settle_blocked(Batch& batch) {
  std::erase_if(batch.checks, [&](PlannedCheck* check) {
    const auto* blocker = blocker_of(*check, plan_);
    if (blocker == nullptr && (own_ != nullptr || !check->spec().runs_inside_mode())) return false;
    if (blocker != nullptr) {
      check->settle_as_blocked_by(*blocker->result);
    } else {
      check->settle(Problem::inconclusive("the container did not start"));
      check->result->blocked_by = check_names::container_launch;
    }
    return true;
  });
}

void StepRun::start(Batch& batch) {
  const CheckSpec& spec = batch.checks.front()->spec();
  const WorkOrder order{.settings = common_.settings,
                        .node = common_.node,
                        .inputs = common_.inputs,
                        .assignments = mapped(batch.checks, &PlannedCheck::assignment),
                        .timeout = timeout_.value_or(std::ranges::max(mapped(
                            batch.checks, [](const PlannedCheck* check) { return check->spec().timeout; }))),
                        .keeps_contexts_on = gpus_to_keep_open(batch)};
  double allowed =
      spec.timed_phases == 0 ? order.timeout : (spec.timed_phases * order.timeout) + seconds_of_grace;
  if (spec.work == Work::judging) allowed = seconds_to_judge;
  if (spec.timing == Timing::sustained) allowed += common_.settings.duration;
  if (spec.condition == Precondition::user_command) allowed += common_.settings.command.longest_seconds();
  WorkerPool& pool = spec.runs_inside_mode() ? *own_ : host_;
  batch.worker = order.keeps_contexts_on.empty() ? nullptr : idle_workers_.take_for(*batch.checks.front());
  if (batch.worker != nullptr) {
    pool.tell(*batch.worker, order, allowed);
  } else {
    batch.worker = &pool.start("worker", order, allowed);
  }
  batch.began = Clock::now();
}

void StepRun::take_news(Batch& batch) {
  for (const auto& news : std::exchange(batch.worker->messages, {})) {
    if (news.contains("began")) {
      batch.activity = {.what = "running " + news.at("began").get<std::string>()};
      batch.began = Clock::now();
    } else if (news.contains("activity")) {
      news.at("activity").get_to(batch.activity);
    } else if (news.contains("answers")) {
      for (auto* check : batch.checks) {
        if (check->assignment.name == news.at("of").get<std::string>())
          check->answers.push_back(news.at("answers").get<UnitAnswers>());
      }
    } else {
      const auto result = news.at("result").get<CheckResult>();
      for (auto* check : batch.checks) {
        if (check->assignment.name == result.name) check->result = result;
      }
    }
  }
}

void StepRun::finish(Batch& batch) {
  if (!batch.worker->is_over)
    return idle_workers_.keep({own_, batch.worker, batch.checks.back(), batch.activity});
  pairs_share_a_worker_ = false;

  const auto error = batch.worker->error(batch.activity);
  auto problem = error ? std::optional{judge_work_error(*error)} : std::nullopt;
  // Whatever stops a check that only judges, it is not the node's GPUs.
  const CheckSpec& spec = batch.checks.front()->spec();
  if (problem && (spec.work == Work::judging || spec.condition == Precondition::site_command))
    problem = Problem::inconclusive(problem->reason);

  auto open = filtered(batch.checks, [](const PlannedCheck* check) { return !check->result; });
  // A worker that hangs or crashes on its way out has not passed its last check.
  const auto& last = batch.checks.back()->result;
  if (open.empty() && problem && last && last->status == Status::pass) open.push_back(batch.checks.back());

  for (auto* check : open) {
    if (problem && check == open.front()) {
      check->settle(*problem, seconds_since(batch.began));
    } else {
      check->settle(Problem::inconclusive("not reached: its worker ended early"));
    }
  }
  for (auto* check : batch.checks) {
    if (batch.worker->was_paused && has_missed_a_deadline(*check->result))
      check->settle(judge_work_error(excused_by_pause(check->result->reason)), check->result->seconds);
    check->add_site_remedy();
  }
}

}  // namespace gpuvet
