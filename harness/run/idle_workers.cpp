#include "harness/run/idle_workers.hpp"

namespace gpuvet {
namespace {

std::string home_of(const PlannedCheck& check) {
  return check.spec().on == each_gpu ? check.assignment.gpus.front().label : "pairs";
}

/// A worker that hangs or crashes after its last check has not passed that check.
void account_for_end(const IdleWorkers::IdleWorker& ended) {
  if (const auto error = ended.worker->error(ended.activity);
      error && !is_problem(ended.last_check->result->status))
    ended.last_check->settle(judge_work_error(*error));
}

}  // namespace

bool IdleWorkers::serve(const PlannedCheck& check) {
  return check.spec().work == Work::on_gpus && !check.spec().site_remedy && !check.assignment.gpus.empty();
}

void IdleWorkers::keep(const IdleWorker& idle) { idle_[home_of(*idle.last_check)] = idle; }

WorkerPool::Worker* IdleWorkers::take_for(const PlannedCheck& check) {
  const auto entry = idle_.extract(home_of(check));
  if (entry.empty()) return nullptr;
  if (!entry.mapped().worker->is_over) return entry.mapped().worker;
  account_for_end(entry.mapped());
  return nullptr;
}

void IdleWorkers::dismiss(const std::function<void()>& wait) {
  for (auto& [home, idle] : idle_)
    idle.pool->tell(*idle.worker, {{"end", true}}, idle.worker->allowed_seconds);
  for (const auto& [home, idle] : std::exchange(idle_, {})) {
    while (!idle.worker->is_over) wait();
    account_for_end(idle);
  }
}

}  // namespace gpuvet
