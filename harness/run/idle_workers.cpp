#include "harness/run/idle_workers.hpp"

namespace gpuvet {
namespace {

std::string home_of(const PlannedCheck& check) {
  return check.spec->scope == Scope::gpu ? check.assignment.gpus.front().label : "pairs";
}

/// A worker that hangs or crashes after its last check has not passed that check.
void account_for_end(const Residents::Resident& ended) {
  if (const auto setback = ended.worker->setback(ended.activity);
      setback && !is_setback(ended.last_check->result->status))
    ended.last_check->settle(*setback);
}

}  // namespace

bool Residents::serve(const PlannedCheck& check) {
  return check.spec->work == Work::on_gpus && check.spec->stage <= Stage::peer &&
         !check.assignment.gpus.empty();
}

void Residents::keep(const Resident& idle) { idle_[home_of(*idle.last_check)] = idle; }

Crew::Worker* Residents::take_for(const PlannedCheck& check) {
  const auto entry = idle_.extract(home_of(check));
  if (entry.empty()) return nullptr;
  if (!entry.mapped().worker->is_over) return entry.mapped().worker;
  account_for_end(entry.mapped());
  return nullptr;
}

void Residents::dismiss(const std::function<void()>& wait) {
  for (auto& [home, resident] : idle_)
    resident.crew->tell(*resident.worker, {{"end", true}}, resident.worker->allowed_seconds);
  for (const auto& [home, resident] : std::exchange(idle_, {})) {
    while (!resident.worker->is_over) wait();
    account_for_end(resident);
  }
}

}  // namespace gpuvet
