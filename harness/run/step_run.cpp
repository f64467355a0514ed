#include "harness/run/step_run.hpp"

#include <fmt/format.h>

#include <map>

#include "harness/base/ranges.hpp"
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
           return found.code == "runtime.hang" || found.code == "nccl.timeout" ||
                  found.code.starts_with("teardown.");
         });
}

}  // namespace

StageRun::StageRun(Plan& plan, Stage stage, Situation situation, std::optional<double> timeout, Crew& host,
                   Crew* own, Residents& residents)
    : plan_{plan},
      situation_{std::move(situation)},
      timeout_{timeout},
      host_{host},
      own_{own},
      residents_{residents} {
  for (auto& check : plan) {
    if (check.mode != situation_.mode || check.spec->stage != stage || check.result) continue;
    auto* batch =
        find_by(batches_, check.batch, [](const Batch& other) { return other.checks.front()->batch; });
    (batch == nullptr ? batches_.emplace_back() : *batch).checks.push_back(&check);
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

bool StageRun::advance() {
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

std::string StageRun::current() const {
  for (const auto& batch : batches_) {
    if (batch.worker != nullptr) return batch.checks.front()->assignment.name;
  }
  return {};
}

bool StageRun::has_room_for(const Batch& batch) const {
  const auto gpus_of = [&](const Batch& other) {
    const PlannedCheck& check = *other.checks.front();
    if (check.spec->work == Work::judging) return std::vector<Gpu>{};
    return check.assignment.gpus.empty() ? situation_.owned : check.assignment.gpus;
  };
  const auto wanted = gpus_of(batch);
  bool is_earlier = true;
  return std::ranges::all_of(batches_, [&](const Batch& other) {
    is_earlier = is_earlier && &other != &batch;
    const bool shares_a_gpu = without(wanted, gpus_of(other)).size() < wanted.size();
    // Each job of the teardown checks also shows what the one before it has left, so none may overtake.
    if (other.worker == nullptr)
      return !shares_a_gpu || !is_earlier || batch.checks.front()->spec->work != Work::launching;
    return !shares_a_gpu && !(times_pcie(batch) && times_pcie(other)) && !uses_pairs_worker(batch);
  });
}

bool StageRun::uses_pairs_worker(const Batch& batch) const {
  const PlannedCheck& check = *batch.checks.front();
  return pairs_share_a_worker_ && Residents::serve(check) && check.spec->scope == Scope::ordered_pair;
}

std::vector<Gpu> StageRun::gpus_of_resident(const Batch& batch) const {
  const PlannedCheck& check = *batch.checks.front();
  if (Residents::serve(check) && check.spec->scope == Scope::gpu) return check.assignment.gpus;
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

bool StageRun::times_pcie(const Batch& batch) const {
  return std::ranges::any_of(batch.checks, [&](const PlannedCheck* check) {
    const auto& gpus = check->assignment.gpus;
    return check->spec->timing == Timing::over_pcie ||
           (check->is_timed() && !is_all_nvlink(gpus, situation_.host));
  });
}

void StageRun::settle_blocked(Batch& batch) {
  std::erase_if(batch.checks, [&](PlannedCheck* check) {
    const auto* blocker = blocker_of(*check, plan_);
    if (blocker == nullptr && (own_ != nullptr || check->spec->work != Work::on_gpus)) return false;
    if (blocker != nullptr) {
      check->settle_as_blocked_by(*blocker->result);
    } else {
      check->was_blocked = true;
      check->settle(Setback::doubt("the container did not start"));
    }
    return true;
  });
}

void StageRun::start(Batch& batch) {
  const CheckSpec& spec = *batch.checks.front()->spec;
  const WorkOrder order{.situation = situation_,
                        .assignments = each(batch.checks, &PlannedCheck::assignment),
                        .timeout = timeout_.value_or(std::ranges::max(each(
                            batch.checks, [](const PlannedCheck* check) { return check->spec->timeout; }))),
                        .resident_on = gpus_of_resident(batch)};
  double allowed =
      spec.timed_phases == 0 ? order.timeout : (spec.timed_phases * order.timeout) + seconds_of_grace;
  if (spec.work == Work::judging) allowed = seconds_to_judge;
  if (spec.timing == Timing::sustained) allowed += situation_.duration;
  if (spec.occasion == Occasion::user_command) allowed += situation_.command.longest_seconds();
  Crew& crew = spec.work == Work::on_gpus ? *own_ : host_;
  batch.worker = order.resident_on.empty() ? nullptr : residents_.take_for(*batch.checks.front());
  if (batch.worker != nullptr) {
    crew.tell(*batch.worker, order, allowed);
  } else {
    batch.worker = &crew.start("worker", order, allowed);
  }
  batch.began = Clock::now();
}

void StageRun::take_news(Batch& batch) {
  for (const auto& news : std::exchange(batch.worker->messages, {})) {
    if (news.contains("began")) {
      batch.activity = {.what = "running " + news.at("began").get<std::string>()};
      batch.began = Clock::now();
    } else if (news.contains("activity")) {
      news.at("activity").get_to(batch.activity);
    } else {
      const auto result = news.at("result").get<CheckResult>();
      for (auto* check : batch.checks) {
        if (check->assignment.name == result.name) check->result = result;
      }
    }
  }
}

void StageRun::finish(Batch& batch) {
  if (!batch.worker->is_over)
    return residents_.keep({own_, batch.worker, batch.checks.back(), batch.activity});
  pairs_share_a_worker_ = false;

  auto setback = batch.worker->setback(batch.activity);
  // Whatever stops a check that only judges, it is not the node's GPUs.
  if (setback && batch.checks.front()->spec->work == Work::judging) setback = Setback::doubt(setback->reason);

  auto open = those(batch.checks, [](const PlannedCheck* check) { return !check->result; });
  // A worker that hangs or crashes on its way out has not passed its last check.
  const auto& last = batch.checks.back()->result;
  if (open.empty() && setback && last && last->status == Status::pass) open.push_back(batch.checks.back());

  for (auto* check : open) {
    if (setback && check == open.front()) {
      check->settle(*setback, seconds_since(batch.began));
    } else {
      check->settle(Setback::doubt("not reached: its worker ended early"));
    }
  }
  for (auto* check : batch.checks) {
    if (batch.worker->was_paused && has_missed_a_deadline(*check->result))
      check->settle(excused_by_pause(check->result->reason), check->result->seconds);
    check->add_sites_advice();
  }
}

}  // namespace gpuvet
