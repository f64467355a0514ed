#include "harness/run/worker_pool.hpp"

#include <fmt/format.h>

#include "harness/model/evidence.hpp"

namespace gpuvet {
namespace {

/// How long a coordinator has to confirm that it stopped a worker, before it is given up too.
constexpr double seconds_to_stop = 10;

Command outliving_us(Command command) {
  command.dies_with_parent = false;
  return command;
}

}  // namespace

WorkError excused_by_pause(const std::string& reason) {
  return WorkError::other("it was suspended or stopped from outside, and then: " + reason);
}

std::optional<WorkError> WorkerPool::Worker::error(const Activity& activity) const {
  if (timed_out && was_paused) return excused_by_pause(WorkError::timeout(allowed_seconds, activity).message);
  if (timed_out) return WorkError::timeout(allowed_seconds, activity);
  if (!exit_status)
    return WorkError::other(
        fmt::format("the mode's coordinator was lost while {}{}", activity.what, last_line_suffix(output)));
  if (!exit_status->is_success()) return WorkError::early_exit(*exit_status, output, activity);
  return std::nullopt;
}

WorkerPool::WorkerPool(Command coordinator, fs::path shm_folder,
                       const std::vector<std::string>& temporary_folders,
                       const std::optional<Command>& clean_up)
    : coordinator_{outliving_us(std::move(coordinator))}, shm_folder_{std::move(shm_folder)} {
  Message settings{{"shm_folder", shm_folder_.string()}, {"temporary_folders", temporary_folders}};
  if (clean_up) settings["clean_up"] = {{"words", clean_up->words}, {"environment", clean_up->environment}};
  coordinator_.send(settings);
}

WorkerPool::~WorkerPool() { coordinator_.kill_tree(shm_folder_); }

WorkerPool::Worker& WorkerPool::start(const std::string& role, const Message& task, double allowed_seconds) {
  pauses_.restart();
  coordinator_.send({{"start", workers_.size()}, {"role", role}, {"task", task}});
  return workers_.emplace_back(Worker{
      .id = workers_.size(), .allowed_seconds = allowed_seconds, .deadline = deadline_in(allowed_seconds)});
}

void WorkerPool::tell(Worker& worker, const Message& task, double allowed_seconds) {
  pauses_.restart();
  coordinator_.send({{"tell", worker.id}, {"message", task}});
  worker.is_idle = worker.was_paused = false;
  worker.allowed_seconds = allowed_seconds;
  worker.deadline = deadline_in(allowed_seconds);
}

void WorkerPool::take(const Message& message) {
  is_ready_ = true;
  if (!message.contains("worker")) return;
  Worker& worker = workers_.at(message.at("worker"));
  if (message.contains("message")) {
    if (message.at("message").contains("idle")) {
      worker.is_idle = !worker.timed_out;
      return;
    }
    const auto& news = worker.messages.emplace_back(message.at("message"));
    if (news.contains("began") && !worker.timed_out) worker.deadline = deadline_in(worker.allowed_seconds);
    return;
  }
  worker.is_over = true;
  message.at("exit_status").get_to(worker.exit_status);
  message.at("output").get_to(worker.output);
  // It finished by itself while the order to stop was on its way.
  if (worker.exit_status && worker.exit_status->is_success()) worker.timed_out = false;
}

void WorkerPool::allow_for_pauses() {
  const auto away = pauses_.time_away();
  if (away == away.zero() && !pauses_.sees_stopped_process(coordinator_.pid())) return;
  for (Worker& worker : workers_) {
    if (worker.is_over) continue;
    worker.deadline += away;
    worker.was_paused = true;
  }
}

void WorkerPool::update() {
  allow_for_pauses();
  while (const auto message = coordinator_.receive()) take(*message);
  if (coordinator_.exit_status()) is_lost_ = true;

  for (std::size_t id = 0; id < workers_.size(); ++id) {
    Worker& worker = workers_[id];
    if (is_lost_ && !std::exchange(worker.is_over, true)) worker.output = coordinator_.output();
    if (worker.is_over || worker.is_idle || !has_passed(worker.deadline)) continue;
    if (std::exchange(worker.timed_out, true)) {
      // Without a coordinator that answers, nothing is known about the worker or its GPU.
      for (Worker& other : workers_) other.timed_out = other.timed_out && other.is_over;
      coordinator_.end(shm_folder_);
      is_lost_ = true;
    } else {
      coordinator_.send({{"stop", id}});
      worker.deadline = deadline_in(seconds_to_stop);
    }
  }
}

}  // namespace gpuvet
